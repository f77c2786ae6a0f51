// SPDX-License-Identifier: MIT
/* The public calls for classes, and for the names of locks. */
#include "domain/class.h"
#include "domain/names.h"
#include "state/op.h"

int marklock_class_open(marklock_region_t *region, const char *name, marklock_class_t **klass)
{
	struct ml_member *me;
	u32 class = 0;
	int err;

	if (!name || !*name)
		return ml_fail(EINVAL, "a class needs a name");
	if (strlen(name) > MARKLOCK_CLASS_NAME_MAX)
		return ml_fail(ENAMETOOLONG, "a class name can have at most %u bytes",
			       MARKLOCK_CLASS_NAME_MAX);

	err = ml_member_of(ml_region_domain(region), &me);
	if (!err)
		err = ml_class_find(me->domain, name, &class);
	if (!err)
		*klass = (marklock_class_t *)ml_class_entry(me->domain, class);
	return err;
}

marklock_t *marklock_class_lock(marklock_class_t *klass)
{
	return (marklock_t *)&((struct marklock_class_entry *)klass)->lock;
}

/* Drop the caller's record of a hold on the lock that was at this address before. */
static __attribute__((noinline)) void forget_old_lock(const marklock_t *lock)
{
	struct ml_op op;

	ml_op_begin_own(&op, lock);
}

int marklock_init(marklock_t *lock, marklock_class_t *klass)
{
	const struct ml_domain *domain;
	struct ml_member *me;
	u32 class;
	int err = ml_member_at(lock, &me);

	if (err)
		return err;
	if (!klass)
		return ml_fail(EINVAL, "init needs a class; a lock with none is all zero");

	domain = me->domain;
	lock = ml_resolve(domain, lock);
	class = ml_class_at(domain, klass);
	if (class == UINT32_MAX)
		return ml_fail(EXDEV, "the lock at %p and its class are not in the same region",
			       (void *)lock);
	store_relaxed(&lock->word, ml_class_first_word(domain, class));
	if (unlikely(me->slot->records[marklock_record_index((uintptr_t)lock)].key))
		forget_old_lock(lock);
	if (!load_relaxed(&domain->has_barrier))
		ml_class_remember(domain, ml_offset(domain, lock), class);
	return 0;
}

int marklock_set_name(const marklock_t *lock, const char *name)
{
	struct ml_op op;
	int err = ml_op_begin(&op, lock);

	if (err)
		return err;
	if (name && strlen(name) > MARKLOCK_LOCK_NAME_MAX)
		return ml_fail(ENAMETOOLONG, "a lock's name can have at most %u bytes",
			       MARKLOCK_LOCK_NAME_MAX);
	return ml_name_set(op.me->domain, op.offset, name ?: "");
}
