// SPDX-License-Identifier: MIT
/*
 * Files of format 1. Their parts lie where format 2 has them, so the migration moves nothing. Each
 * of its steps leaves a sound file of format 1, until one write changes the version.
 */
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/proc.h"
#include "domain/class.h"
#include "queue/queue.h"
#include "region/filelock.h"

/* There each thread locked the byte at this offset plus its identity. */
#define THREAD_BYTES (2 + ML_MAX_THREADS + 1)

static int in_use(const char *path)
{
	return ml_fail(
		EBUSY,
		"%s is in use by a program with marklock 0.1; it opens once every such program has ended",
		path);
}

/* Keep programs that know only format 1 out of the file, until ml_format1_admit(). Never waits. */
int ml_format1_exclude(struct marklock_region *region, const char *path)
{
	return ml_lock_bytes(region->fd, F_OFD_SETLK, F_WRLCK, 0, ML_BYTE_GATE - 1) ? in_use(path) :
										      0;
}

/* They go on to find a version that they refuse. */
void ml_format1_admit(struct marklock_region *region)
{
	ml_lock_bytes(region->fd, F_OFD_SETLK, F_UNLCK, 0, ML_BYTE_GATE - 1);
}

/* Whether the process in @slot has the very file mapped where it says that it has. */
static bool still_mapped(const struct marklock_region *region, const struct marklock_slot *slot)
{
	struct ml_mapping ours, theirs;
	char maps[48];

	snprintf(maps, sizeof(maps), "/proc/%d/task/%d/maps", slot->who.pid, slot->who.tid);
	return ml_mapping_at(maps, slot->base, &theirs) &&
	       ml_mapping_at(ML_OWN_MAPS, (uintptr_t)region->domain.header, &ours) &&
	       ours.device == theirs.device && ours.inode == theirs.inode;
}

/* Whether the thread that last occupied @slot will never run again. */
bool ml_format1_thread_gone(struct marklock_region *region, const struct marklock_slot *slot)
{
	u64 byte = THREAD_BYTES + ml_identity(&region->domain, slot) % ML_NUMBERS;

	if (ml_slot_marked(slot))
		return true;
	/* An opener that may write has locked all these bytes itself. */
	if (region->domain.read_only && ml_filelock_find(region, byte) != ML_ABSENT)
		return false;
	return region->pins_hold || !still_mapped(region, slot);
}

/* For an opener that is alone, and has excluded the older programs. */
int ml_format1_migrate(struct marklock_region *region, const char *path)
{
	struct ml_domain *domain = &region->domain;
	struct marklock_format format = domain->format;
	int err;

	if (ml_region_has_threads(domain))
		return in_use(path);
	/* The header has grown into what was a hole. */
	err = ml_file_commit(domain, domain->header, sizeof(*domain->header));
	if (err)
		return err;

	/* Format 1 took any word without a record for a dead holder's, and used every generation. */
	domain->header->unrecorded |= ML_REGION_GENERATIONS;
	ml_for_each_slot(slot, domain) {
		if ((slot->life & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_LIVE &&
		    !ml_slot_marked(slot))
			store_relaxed(&domain->header->unrecorded, UINT64_MAX);
		ml_slot_declare_dead(domain, slot, ml_identity(domain, slot));
		ml_slot_clear(slot);
		slot->forward_to = slot->forward_from = 0;
	}
	ml_queues_forget(domain);
	/* There it was the class of some call sites. */
	*ml_prototype_at(domain,
			 MARKLOCK_CLASS_OF_LEASES) = ml_prototype_of(MARKLOCK_CLASS_OF_LEASES, 0);

	format.version = MARKLOCK_FORMAT_VERSION;
	format.checksum = ml_format_checksum(&format);
	errno = EIO;
	if (msync(domain->header, (size_t)domain->data_offset, MS_SYNC) ||
	    pwrite(region->fd, &format, sizeof(format), 0) != sizeof(format) ||
	    fdatasync(region->fd))
		return ml_file_failed("migrate", path);
	domain->format = format;
	return 0;
}
