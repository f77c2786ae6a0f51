// SPDX-License-Identifier: MIT
/*
 * A region's phase tells the next first opener how the last user left.
 *
 *	NEW --the first opener finishes--> OPEN <--somebody opens or joins-- CLOSED
 *	                                    '--the last active user closes--^
 *
 * A close that does not sync leaves LEFT instead. That counts as CLOSED for as long as the page cache
 * vouches for it: in the same file and the same boot. Anywhere else it counts as OPEN.
 *
 * A forked child is not active until it uses a lock, so one that only execs leaves no trace.
 *
 *	closer				opener, or a child's first thread
 *	  phase = CLOSED		  take the ACTIVE lock, or a slot
 *	  full fence			  full fence
 *	  look for active users		  read the phase
 *
 * So one of the two sets OPEN again, and neither waits for the other.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "backend/backend.h"
#include "queue/queue.h"
#include "region/filelock.h"

static void sync_all(const struct marklock_region *region, const struct ml_domain *domain)
{
	size_t lead = (uintptr_t)region->data % (size_t)getpagesize();

	msync((char *)region->data - lead, (size_t)ml_data_size(domain) + lead, MS_SYNC);
	msync(domain->header, (size_t)domain->data_offset, MS_SYNC);
}

/* The phase must be on the disk before any data that it warns of. This is a full fence. */
static void change_phase(struct marklock_header *header, u32 from, u32 to)
{
	full_fence();
	if (load_relaxed(&header->phase) != from || !cas32(&header->phase, from, to))
		return;
	/* To whoever reads them from the disk, LEFT and OPEN are the same. */
	if (from != MARKLOCK_PHASE_LEFT && to != MARKLOCK_PHASE_LEFT)
		msync(header, sizeof(*header), MS_SYNC);
}

/* This is a full fence. */
static void reopen(struct marklock_header *header)
{
	change_phase(header, MARKLOCK_PHASE_CLOSED, MARKLOCK_PHASE_OPEN);
	change_phase(header, MARKLOCK_PHASE_LEFT, MARKLOCK_PHASE_OPEN);
}

static bool left_unclean(const struct marklock_header *header, const struct marklock_place *here)
{
	if (header->phase == MARKLOCK_PHASE_LEFT)
		return !header->place.boot || !here->boot || ml_place_differs(&header->place, here);
	return header->phase == MARKLOCK_PHASE_OPEN;
}

/* Declare the last users' threads dead, and free the slots that they were leaving or claiming. */
static void bury_all(const struct marklock_region *region)
{
	const struct ml_domain *domain = &region->domain;

	/* Here a process that has closed its descriptors may be claiming a slot right now. */
	if (!region->pins_hold &&
	    !ml_place_differs(&domain->header->place, &region->process.place)) {
		ml_slots_sweep(domain);
		return;
	}
	ml_for_each_slot(slot, domain) {
		ml_slot_declare_dead(domain, slot, ml_identity(domain, slot));
		if (slot->robust.word || slot->claimer) {
			slot->robust.word = 0;
			slot->claimer = 0;
		}
	}
	ml_queues_forget(domain);
}

/* Where file locks go with the descriptors, a first opener can overlook an idle process. */
static int change_backend(const struct ml_domain *domain)
{
	u32 old = load_relaxed(&domain->header->backend);

	store_relaxed(&domain->header->backend, domain->backend->id);
	/* Pairs with the fence in occupy(): that thread sees the change, or shows here. */
	full_fence();
	if (old == domain->backend->id)
		return 0;
	if (!ml_region_has_threads(domain)) {
		ml_queues_forget(domain);
		return 0;
	}
	store_relaxed(&domain->header->backend, old);
	return ml_fail(EAGAIN, "a process on another back end has just begun to use the region");
}

/*
 * A copy of tables that were in use takes their threads for dead. Over the program's own mapping,
 * only /proc shows whether they are in fact still there: see data.c.
 */
static int check_copy(const struct marklock_region *region)
{
	const struct ml_domain *domain = &region->domain;

	if (!ml_data_is_external(domain) || (region->data_key && domain->header->data_key) ||
	    domain->header->place.inode == region->process.place.inode)
		return 0;
	ml_for_each_slot(slot, domain) {
		if ((slot->life & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_LIVE)
			return ml_fail(
				EEXIST,
				"the region's file was copied while in use, and without /proc nothing shows whether the original's users still have this data");
	}
	return 0;
}

/* Take over what the last users left. Returns what to tell the callback. */
static enum marklock_opening take_over(struct marklock_region *region)
{
	struct marklock_header *header = region->domain.header;
	const struct marklock_place *here = &region->process.place;

	bury_all(region);
	if (left_unclean(header, here))
		header->owed |= MARKLOCK_OWED_REPAIR;
	/* In a copy or after a power loss, a word and its record may be of different moments. */
	if (header->owed && ml_place_differs(&header->place, here))
		header->unrecorded |= ML_REGION_GENERATIONS;

	header->place = *here;
	header->data_key = region->data_key;
	header->backend_flags = 0;
	reopen(header);

	if (header->phase == MARKLOCK_PHASE_NEW)
		return MARKLOCK_OPEN_NEW;
	return header->owed ? MARKLOCK_OPEN_UNCLEAN : MARKLOCK_OPEN_REOPENED;
}

/* The work of an opener that is alone, with its callback. The region's locks can be used. */
int ml_phase_first_open(struct marklock_region *region,
			const struct marklock_region_options *options)
{
	struct marklock_header *header = region->domain.header;
	int err = check_copy(region)			  ?:
			  change_backend(&region->domain) ?:
							    ml_region_fit(region, options, true);
	enum marklock_opening how;

	if (err)
		return err;
	how = take_over(region);
	if (options->first_open) {
		header->owed |= MARKLOCK_OWED_FINISH;
		err = options->first_open(region, how, options->arg);
		if (err) {
			ml_member_abandon(&region->domain);
			return ml_fail(err, "the region's first-open callback returned %d", err);
		}
		header->owed = 0;
	}
	if (how == MARKLOCK_OPEN_NEW) {
		sync_all(region, &region->domain);
		change_phase(header, MARKLOCK_PHASE_NEW, MARKLOCK_PHASE_OPEN);
	}
	return 0;
}

/* For a process that has just taken its ACTIVE lock, or a thread its slot. */
int ml_phase_join(struct ml_domain *domain)
{
	u32 backend = load_relaxed(&domain->header->backend);

	/* See change_backend(). */
	if (backend != domain->backend->id &&
	    (backend == MARKLOCK_BACKEND_FUTEX || backend == MARKLOCK_BACKEND_MODULE))
		return ml_fail(
			EPROTOTYPE,
			"the region was opened afresh on another back end while this process had closed its descriptors");
	reopen(domain->header);
	return 0;
}

static bool is_occupied(const struct ml_domain *domain, const struct marklock_slot *slot)
{
	return (load_acquire(&slot->life) & MARKLOCK_LIFE_MASK) == MARKLOCK_LIFE_LIVE &&
	       !ml_thread_gone(domain, slot);
}

/* Whether some slot has a thread that is not proven gone. */
bool ml_region_has_threads(const struct ml_domain *domain)
{
	ml_for_each_slot(slot, domain) {
		if (is_occupied(domain, slot))
			return true;
	}
	return false;
}

/* Likewise, for a thread of another process. */
bool ml_region_has_strangers(const struct marklock_region *region)
{
	ml_for_each_slot(slot, &region->domain) {
		if (is_occupied(&region->domain, slot) &&
		    slot->process.number != region->process.number)
			return true;
	}
	return false;
}

static bool others_active(struct marklock_region *region, const struct ml_domain *domain)
{
	pid_t pid;

	return ml_filelock_find_active(region, 0, ML_NUMBERS, &pid) == ML_PRESENT ||
	       ml_region_has_threads(domain);
}

/*
 * For a process whose threads have all left: if it was the last active user, record a clean close,
 * and with @sync write the region to the disk first. @domain is a mapping of the region's tables.
 */
void ml_phase_close(struct marklock_region *region, const struct ml_domain *domain, bool sync)
{
	ml_filelock_set_active(region, false);
	while (!others_active(region, domain)) {
		if (sync)
			sync_all(region, domain);
		change_phase(domain->header, MARKLOCK_PHASE_OPEN,
			     sync ? MARKLOCK_PHASE_CLOSED : MARKLOCK_PHASE_LEFT);
		if (!others_active(region, domain))
			return;
		reopen(domain->header);
	}
}
