// SPDX-License-Identifier: MIT
/*
 * Who uses a region, as the kernel knows it: locks on single bytes of its file. They vanish with
 * their process, at an exec, and in a copy or a reboot, and they know nothing of PIDs.
 *
 *	GATE		shared while joining; exclusive for the first opener and for closers
 *	USERS		shared by every process that has the region open
 *	CLAIMS + slot	exclusive while a thread claims that slot
 *	PULSES + thread	shared for as long as the thread has its slot
 */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "region/region.h"

#define GATE   0
#define USERS  1
#define CLAIMS 2
#define PULSES (CLAIMS + ML_MAX_THREADS + 1)

static int lock_byte(int fd, int command, short type, u64 byte)
{
	struct flock lock = { .l_type = type, .l_start = (off_t)byte, .l_len = 1 };

	while (fcntl(fd, command, &lock)) {
		if (errno != EINTR)
			return errno;
	}
	return 0;
}

/* When in doubt, it is: a thread that is taken for dead loses its locks. */
static bool byte_locked(const struct marklock_region *region, u64 byte)
{
	struct flock lock = { .l_type = F_WRLCK, .l_start = (off_t)byte, .l_len = 1 };
	ML_SAVE_ERRNO_NO_CANCEL;

	return fcntl(region->fd, F_OFD_GETLK, &lock) || lock.l_type != F_UNLCK ||
	       !ml_file_is(region, region->fd);
}

static int refused(int err)
{
	return ml_fail(err, "the region's file cannot be locked: %s", strerror(err));
}

/* A new description of the file, even one that has been renamed or unlinked. */
static int reopen(const struct marklock_region *region, const char *path)
{
	char link[32];
	int fd;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", region->fd);
	fd = open(path ?: link, O_RDWR | O_CLOEXEC | O_NOCTTY);
	if (fd < 0 || ml_file_is(region, fd))
		return fd;
	close(fd);
	errno = ESTALE;
	return -1;
}

/* So that a program which closes every descriptor is not taken for dead. */
static void anchor(struct marklock_region *region)
{
	region->anchor = mmap(NULL, 1, PROT_NONE, MAP_SHARED, region->lock_fd, 0);
	if (region->anchor == MAP_FAILED)
		region->anchor = NULL;
	else
		madvise(region->anchor, 1, MADV_DONTFORK);
}

static void close_own(const struct marklock_region *region, int fd)
{
	if (ml_file_is(region, fd))
		close(fd);
}

int ml_presence_start(struct marklock_region *region, const char *path)
{
	region->lock_fd = reopen(region, path);
	if (region->lock_fd < 0)
		return refused(errno);
	anchor(region);
	return 0;
}

void ml_presence_end(struct marklock_region *region)
{
	if (region->anchor)
		munmap(region->anchor, 1);
	close_own(region, region->lock_fd);
}

/* The child counts as a user before it exists, or the parent could close as the last. */
void ml_presence_fork(struct marklock_region *region)
{
	region->child_lock_fd = reopen(region, NULL);
	if (region->child_lock_fd < 0)
		region->shares_locks = true;
	else
		lock_byte(region->child_lock_fd, F_OFD_SETLK, F_RDLCK, USERS);
}

void ml_presence_forked(struct marklock_region *region, bool child)
{
	if (!child) {
		if (region->child_lock_fd >= 0)
			close(region->child_lock_fd);
		return;
	}

	if (region->child_lock_fd >= 0) {
		close_own(region, region->lock_fd);
		region->lock_fd = region->child_lock_fd;
		region->shares_locks = false;
	}
	anchor(region);
}

/* Become a user. If @alone, nobody else can until ml_gate_leave(). */
int ml_gate_enter(struct marklock_region *region, bool *alone)
{
	int err = lock_byte(region->lock_fd, F_OFD_SETLKW, F_RDLCK, GATE);

	*alone = false;
	if (!err && !byte_locked(region, USERS)) {
		ml_gate_leave(region);
		err = lock_byte(region->lock_fd, F_OFD_SETLKW, F_WRLCK, GATE);
		*alone = !byte_locked(region, USERS);
	}
	if (!err)
		err = lock_byte(region->lock_fd, F_OFD_SETLK, F_RDLCK, USERS);
	return err ? refused(err) : 0;
}

void ml_gate_leave(struct marklock_region *region)
{
	if (ml_file_is(region, region->lock_fd))
		lock_byte(region->lock_fd, F_OFD_SETLK, F_UNLCK, GATE);
}

/*
 * Stop being a user. True if none is left, and then nobody can come until ml_gate_leave(). The gate
 * comes first, or an opener could find no user and a region that is not yet marked as closed.
 */
bool ml_gate_enter_last(struct marklock_region *region)
{
	bool gated;

	if (region->shares_locks || !ml_file_is(region, region->lock_fd))
		return false;

	gated = !lock_byte(region->lock_fd, F_OFD_SETLKW, F_WRLCK, GATE);
	lock_byte(region->lock_fd, F_OFD_SETLK, F_UNLCK, USERS);
	return gated && !byte_locked(region, USERS);
}

/* Processes that share a description can exclude each other only with the older kind of lock. */
static int claim(const struct marklock_region *region, short type, u32 slot)
{
	return lock_byte(region->lock_fd, region->shares_locks ? F_SETLK : F_OFD_SETLK, type,
			 CLAIMS + slot);
}

/* EBUSY if another process is claiming it. Threads are kept apart by ml_threads_lock. */
int ml_claim_begin(struct marklock_region *region, u32 slot)
{
	int err;

	if (!region)
		return 0;
	if (!ml_file_is(region, region->lock_fd))
		return ml_fail(EBADF, "the program has closed the region's descriptors");

	err = claim(region, F_WRLCK, slot);
	if (err == EAGAIN || err == EACCES)
		return EBUSY;
	return err ? refused(err) : 0;
}

void ml_claim_end(struct marklock_region *region, u32 slot)
{
	if (region)
		claim(region, F_UNLCK, slot);
}

int ml_pulse_start(struct marklock_region *region, u64 identity)
{
	int err = region ? lock_byte(region->lock_fd, F_OFD_SETLK, F_RDLCK, PULSES + identity) : 0;

	return err ? refused(err) : 0;
}

void ml_pulse_stop(struct marklock_region *region, u64 identity)
{
	if (region && ml_file_is(region, region->lock_fd))
		lock_byte(region->lock_fd, F_OFD_SETLK, F_UNLCK, PULSES + identity);
}

bool ml_pulse_beats(const struct marklock_region *region, u64 identity)
{
	return !region || byte_locked(region, PULSES + identity);
}
