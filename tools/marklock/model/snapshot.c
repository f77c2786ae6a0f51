// SPDX-License-Identifier: MIT
#include <search.h>
#include <string.h>

#include "model/snapshot.h"
#include "util/array.h"

static int by_place(const void *left, const void *right)
{
	const struct lock *a = left, *b = right;

	return a->domain != b->domain ? compare(a->domain, b->domain) :
					compare(a->offset, b->offset);
}

struct lock *snapshot_find(const struct snapshot *snapshot, int64_t domain, int64_t offset)
{
	const struct lock key = { .domain = domain, .offset = offset };
	struct lock *const *found = tfind(&key, &snapshot->index, by_place);

	return found ? *found : NULL;
}

struct lock *snapshot_add(struct snapshot *snapshot, const struct lock *like)
{
	struct lock *lock = snapshot_find(snapshot, like->domain, like->offset);
	char *strings;

	if (lock)
		return lock;

	lock = must(malloc(sizeof(*lock) + strlen(like->name) + strlen(like->class) +
			   strlen(like->region ?: "") + 3));
	*lock = *like;
	lock->claims = NULL;
	lock->nr_claims = 0;
	lock->name = strings = (char *)(lock + 1);
	lock->class = strings = stpcpy(strings, like->name) + 1;
	strings = stpcpy(strings, like->class) + 1;
	if (like->region)
		lock->region = memcpy(strings, like->region, strlen(like->region) + 1);

	must(tsearch(lock, &snapshot->index, by_place));
	snapshot->locks = array_grow(snapshot->locks, snapshot->nr_locks, sizeof(struct lock *));
	snapshot->locks[snapshot->nr_locks++] = lock;
	return lock;
}

static void lock_free(void *lock)
{
	free(((struct lock *)lock)->claims);
	free(lock);
}

void snapshot_filter(struct snapshot *snapshot, bool (*keep)(const struct lock *, const void *),
		     const void *arg)
{
	size_t kept = 0;

	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		struct lock *lock = snapshot->locks[i];

		if (keep(lock, arg)) {
			snapshot->locks[kept++] = lock;
		} else {
			tdelete(lock, &snapshot->index, by_place);
			lock_free(lock);
		}
	}
	snapshot->nr_locks = kept;
}

void snapshot_free(struct snapshot *snapshot)
{
	tdestroy(snapshot->index, lock_free);
	free(snapshot->locks);
	*snapshot = (struct snapshot){};
}

const char *role_name(enum marklock_role role)
{
	static const char *const names[] = {
		[MARKLOCK_HOLDER] = "holder",
		[MARKLOCK_CONTENDER] = "contender",
		[MARKLOCK_WAITER] = "waiter",
		[MARKLOCK_READER] = "reader",
	};

	return names[role];
}

bool claim_dead(const struct claim *claim)
{
	return !strcmp(claim->state, "dead");
}

bool claim_inside(const struct claim *claim)
{
	return claim->role == MARKLOCK_HOLDER || claim->role == MARKLOCK_READER;
}

/* A lock that changes hands while it is surveyed can show two holders. The live one counts. */
void lock_add_claim(struct lock *lock, const struct claim *claim)
{
	bool holds = claim->role == MARKLOCK_HOLDER;

	for (size_t i = 0; (holds || claim->closing) && i < lock->nr_claims; i++) {
		if (holds ? lock->claims[i].role != MARKLOCK_HOLDER : !lock->claims[i].closing)
			continue;
		if (!claim_dead(claim))
			lock->claims[i] = *claim;
		return;
	}
	array_push(lock->claims, lock->nr_claims, *claim);
}

const struct claim *lock_holder(const struct lock *lock)
{
	return lock->nr_claims && lock->claims->role == MARKLOCK_HOLDER ? lock->claims : NULL;
}

const struct claim *lock_closer(const struct lock *lock)
{
	for (size_t i = 0; i < lock->nr_claims; i++) {
		if (lock->claims[i].closing)
			return &lock->claims[i];
	}
	return NULL;
}

size_t lock_nr_inside(const struct lock *lock)
{
	size_t count = 0;

	while (count < lock->nr_claims && claim_inside(&lock->claims[count]))
		count++;
	return count;
}

const struct claim *lock_longest_blocked(const struct lock *lock)
{
	size_t first = lock_nr_inside(lock);

	return first < lock->nr_claims ? &lock->claims[first] : NULL;
}

/* The dead have no time, but their tickets tell the order in which they came. */
static int by_time_blocked(const void *left, const void *right)
{
	const struct claim *a = left, *b = right;

	if (claim_inside(a) != claim_inside(b))
		return compare(claim_inside(b), claim_inside(a));
	if (claim_inside(a))
		return compare(a->role, b->role) ?: compare(a->tid, b->tid);
	return compare(b->blocked_ns, a->blocked_ns) ?: compare(a->ticket, b->ticket);
}

static int by_longest_blocked(const void *left, const void *right)
{
	const struct lock *a = *(const struct lock *const *)left;
	const struct lock *b = *(const struct lock *const *)right;
	const struct claim *in_a = lock_longest_blocked(a), *in_b = lock_longest_blocked(b);
	int order = in_a && in_b ? by_time_blocked(in_a, in_b) : compare(!in_a, !in_b);

	return order ?: by_place(a, b);
}

void snapshot_sort(struct snapshot *snapshot)
{
	for (size_t i = 0; i < snapshot->nr_locks; i++) {
		struct lock *lock = snapshot->locks[i];

		array_sort(lock->claims, lock->nr_claims, sizeof(struct claim), by_time_blocked);
	}
	array_sort(snapshot->locks, snapshot->nr_locks, sizeof(struct lock *), by_longest_blocked);
}
