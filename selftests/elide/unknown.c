// SPDX-License-Identifier: GPL-2.0
/* Code that the pass cannot see: repair functions, and marklock calls that it does not know. */
#include "cases.h"

static long repairs;
static unsigned int depth_in_repair;

/* Stands for an inline call of a later version. Nothing in its body shows that it uses the lock. */
MARKLOCK_INLINE void marklock_inline_from_the_future(marklock_t *lock)
{
	(void)lock;
}

static int count_repair(marklock_t *lock, void *other)
{
	(void)lock;
	repairs++;
	depth_in_repair = marklock_depth(other);
	return 0;
}

static int release_in_repair(marklock_t *lock, void *other)
{
	(void)lock;
	return marklock_exit(other);
}

CASE void repair_writes_a_static(struct counter *dead)
{
	repairs = 0;
	ADD(dead, repairs);
	ADD(dead, repairs); /* done-remark {{holds merged:}} */
	require(dead->value == 2);
}

CASE void repair_reads_the_depth(marklock_t *held, struct counter *dead)
{
	MARKLOCK_SYNCHRONIZED(held);
	MARKLOCK_SYNCHRONIZED(held); /* missed-remark {{could read the depth}} */
	ADD(dead, 1);
}

CASE void repair_releases_another_lock(marklock_t *held, marklock_t *dead)
{
	require(marklock_enter(held) == 0);
	require(marklock_enter(dead) == 0);
	require(marklock_enter(held) == 0); /* missed-remark {{may have released}} */
	require(marklock_exit(held) == 0);
	require(marklock_exit(held) == EPERM);
	require(marklock_exit(dead) == 0);
}

CASE void repair_is_given_a_local(struct counter *dead)
{
	marklock_t lock = { 0 };

	marklock_set_repair(NULL, count_repair, &lock);
	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{passed to the library}} */
	ADD(dead, 1);
	require(depth_in_repair == 1);
}

CASE void call_sees_a_local(void)
{
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{passed to the library}} */
	require(marklock_from_the_future(&lock) == 1);
}

CASE void inline_call_sees_a_local(void)
{
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{passed to the library}} */
	marklock_inline_from_the_future(&lock);
}

CASE void call_in_a_hold(struct counter *counter)
{
	/* missed-remark@+1 {{passed to the library}} */
	ADD(counter, marklock_from_the_future(&counter->lock));
	ADD(counter, 1);
}

CASE void call_between(struct counter *counter, marklock_t *other)
{
	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	require(marklock_from_the_future(other) == 0);
	ADD(counter, 1);
}

CASE void inline_call_between(struct counter *counter, marklock_t *other)
{
	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	marklock_inline_from_the_future(other);
	ADD(counter, 1);
}

CASE void inline_call_before_a_nested_hold(struct counter *counter, marklock_t *other)
{
	MARKLOCK_SYNCHRONIZED(&counter->lock);
	marklock_inline_from_the_future(other);
	ADD(counter, 1); /* missed-remark {{may have released}} */
}

int main(void)
{
	struct counter *counter = counter_giving(0), *dead[4];

	for (size_t i = 0; i < 4; i++)
		dead[i] = counter_giving(EOWNERDEAD);
	marklock_set_repair(NULL, count_repair, &counter->lock);
	repair_writes_a_static(dead[0]);
	repair_reads_the_depth(&counter->lock, dead[1]);
	require(depth_in_repair == 2);
	repair_is_given_a_local(dead[2]);
	marklock_set_repair(NULL, release_in_repair, &counter->lock);
	repair_releases_another_lock(&counter->lock, &dead[3]->lock);

	call_sees_a_local();
	inline_call_sees_a_local();
	call_in_a_hold(counter);
	call_between(counter, &counter->lock);
	inline_call_between(counter, &counter->lock);
	inline_call_before_a_nested_hold(counter, &counter->lock);
	require(counter->value == 7);
	return 0;
}
