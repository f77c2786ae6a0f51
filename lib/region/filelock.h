/* SPDX-License-Identifier: MIT */
/*
 * Who uses a region, as the kernel knows it: locks on single bytes of its file, far beyond its end.
 *
 *	GATE		shared while a process joins; exclusive for the first opener, and to raise max_size
 *	USERS		shared by each process that has the region open
 *	PINS + number	shared by a process and the children that could not get their own
 *	ACTIVE + number	exclusive for a process that has opened the region or used a lock in it
 *	DATA + key	shared by each user of a region over the program's own mapping
 *
 * ACTIVE is a POSIX lock: it names its process, and no child inherits it, but closing any descriptor
 * of the file drops it. So only its presence proves anything. The others belong to an open file
 * description, which a mapping keeps open, and so their absence proves something too.
 */
#ifndef ML_FILELOCK_H
#define ML_FILELOCK_H

#include "region/region.h"

#define ML_NUMBERS     (1ULL << 48)
#define ML_BYTE_GATE   (1ULL << 50) /* format 1 locks the bytes below */
#define ML_BYTE_USERS  (ML_BYTE_GATE + 2)
#define ML_BYTE_PINS   (1ULL << 51)
#define ML_BYTE_ACTIVE (1ULL << 52)
#define ML_BYTE_DATA   (1ULL << 62)

enum ml_sighting {
	ML_ABSENT,
	ML_PRESENT,
	ML_UNKNOWN, /* there is no descriptor to ask through */
};

int ml_lock_bytes(int fd, int command, short type, u64 start, u64 length);
int ml_filelock_fd(struct marklock_region *region);
void ml_filelock_adopt(struct marklock_region *region, int fd);
int ml_filelock_pin(struct marklock_region *region);
void ml_filelock_set_active(struct marklock_region *region, bool active);
void ml_filelock_forked(struct marklock_region *region);
void ml_filelock_close(struct marklock_region *region);
enum ml_sighting ml_filelock_find(struct marklock_region *region, u64 byte);
enum ml_sighting ml_filelock_find_active(struct marklock_region *region, u64 first, u64 count,
					 pid_t *pid);
int ml_gate_enter(struct marklock_region *region, bool *alone);
int ml_gate_enter_again(struct marklock_region *region);
void ml_gate_give_up(struct marklock_region *region);
void ml_gate_leave(struct marklock_region *region);

#endif /* ML_FILELOCK_H */
