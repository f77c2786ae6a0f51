// SPDX-License-Identifier: GPL-2.0
/* Holds that follow one another, in a row and in loops. */
#include <pthread.h>
#include <stdio.h>

#include "cases.h"

/* Ten turns. */
#define COUNT 640

#define THREADS 4

CASE void in_a_row(struct counter *counter, bool third)
{
	ADD(counter, 1);
	ADD(counter, 2); /* done-remark {{holds merged:}} */
	if (third)
		ADD(counter, 3); /* done-remark {{holds merged:}} */
}

CASE void through_a_global_pointer(void)
{
	ADD(published, 1);
	ADD(published, 2); /* done-remark {{holds merged:}} */
}

CASE void loop_synchronized(struct counter *counter, int count)
{
	for (int i = 0; i < count; i++)
		ADD(counter, 1); /* done-remark {{merged in a loop}} */
}

CASE void loop_ignoring_results(struct counter *counter, int count)
{
	while (count--) {
		marklock_enter(&counter->lock); /* done-remark {{merged in a loop}} */
		counter->value++;
		marklock_exit(&counter->lock);
	}
}

CASE int loop_leaving_early(struct counter *counter, int count, long limit)
{
	for (int i = 0; i < count; i++) {
		int err;

		/* done-remark@+1 {{merged in a loop}} */
		MARKLOCK_SYNCHRONIZED_OR(&counter->lock, err);
		if (err)
			return err;
		if (counter->value == limit)
			break;
		counter->value++;
	}
	return 0;
}

CASE int loop_repairing(struct counter *counter, int count)
{
	for (int i = 0; i < count; i++) {
		int err = marklock_enter(&counter->lock); /* done-remark {{merged in a loop}} */

		if (err == EOWNERDEAD)
			err = marklock_consistent(&counter->lock);
		if (err)
			return err;
		counter->value++;
		err = marklock_exit(&counter->lock);
		if (err)
			return err;
	}
	return 0;
}

NOINLINE long work(long n)
{
	return n * n % 7;
}

CASE void loop_with_work(struct counter *counter, int count)
{
	for (int i = 0; i < count; i++)
		ADD(counter, work(i)); /* done-remark {{while nobody contends}} */
}

/* It ends only if a contender gets a turn. */
CASE void loop_polling(struct counter *counter)
{
	for (;;) {
		MARKLOCK_SYNCHRONIZED(&counter->lock); /* done-remark {{merged in a loop}} */
		if (counter->value < 0)
			return;
	}
}

CASE void keeps_errors(marklock_t *lock, int first, int left, int second)
{
	int results[3];

	results[0] = marklock_enter(lock);
	results[1] = marklock_exit(lock);
	results[2] = marklock_enter(lock); /* done-remark {{holds merged:}} */
	marklock_exit(lock);
	require(results[0] == first && results[1] == left && results[2] == second);
}

CASE void after_unknown_code(marklock_t *lock, void (*unknown)(void), int left)
{
	int results[2];

	require(marklock_enter(lock) == 0);
	unknown();
	results[0] = marklock_exit(lock);
	results[1] = marklock_enter(lock); /* done-remark {{holds merged:}} */
	require(marklock_exit(lock) == 0 && results[0] == left && results[1] == 0);
}

static int call(int (*function)(marklock_t *), marklock_t *lock)
{
	return function(lock);
}

CASE void left_through_a_pointer(marklock_t *lock)
{
	int results[3];

	require(marklock_enter(lock) == 0);
	results[0] = call(marklock_exit, lock);
	results[1] = marklock_exit(lock);
	results[2] = marklock_enter(lock); /* done-remark {{holds merged:}} */
	require(marklock_exit(lock) == 0);
	require(results[0] == 0 && results[1] == EPERM && results[2] == 0);
}

CASE int tail_call(marklock_t *lock)
{
	marklock_enter(lock);
	marklock_exit(lock);
#if __has_attribute(musttail)
	__attribute__((musttail))
#endif
	return marklock_enter(lock);
}

CASE void word_is_cleared_by_another_name(struct counter *counter, uint64_t *word)
{
	ADD(counter, 1);
	*word = 0;
	require(marklock_enter(&counter->lock) == 0); /* done-remark {{holds merged:}} */
	require(counter->lock.word != 0);
	require(marklock_exit(&counter->lock) == 0);
}

CASE void pointer_changes(struct counter **pointer, struct counter **same, struct counter *other)
{
	ADD(*pointer, 1);
	*same = other;
	require(marklock_enter(&(*pointer)->lock) == 0); /* done-remark {{holds merged:}} */
	require(tried_elsewhere(&other->lock) == EBUSY);
	release_published();
}

CASE void call_between(struct counter *counter)
{
	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	require(published_depth() == 0);
	ADD(counter, 1);
}

CASE void atomic_between(struct counter *counter, int *flag)
{
	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	__atomic_store_n(flag, 1, __ATOMIC_RELEASE);
	ADD(counter, 1);
}

CASE void volatile_between(struct counter *counter, volatile int *flag)
{
	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	*flag = 1;
	ADD(counter, 1);
}

CASE void loop_between(struct counter *counter, unsigned int n)
{
	ADD(counter, 1); /* missed-remark {{a loop lies between}} */
	do
		n = n & 1 ? 3 * n + 1 : n / 2;
	while (n > 1);
	ADD(counter, n);
}

CASE void word_is_read_between(struct counter *counter)
{
	uint64_t word;

	ADD(counter, 1); /* missed-remark {{between them may read or write the lock's word}} */
	word = counter->lock.word;
	ADD(counter, word != 0);
}

CASE void lock_between(struct counter *counter, struct counter *other)
{
	ADD(counter, 1); /* missed-remark {{the order of two locks}} */
	MARKLOCK_SYNCHRONIZED(&other->lock);
	ADD(counter, 1);
}

CASE void lock_taken_before(marklock_t *lock, marklock_t *other)
{
	marklock_enter(lock);
	marklock_enter(other);
	marklock_exit(lock); /* missed-remark {{the order of two locks}} */
	marklock_enter(lock);
	marklock_exit(other);
	marklock_exit(lock);
}

CASE void waited_on(struct counter *counter, const struct timespec *past)
{
	ADD(counter, 1); /* missed-remark {{waited on, hashed, inspected}} */
	MARKLOCK_SYNCHRONIZED(&counter->lock);
	require(marklock_wait_until(&counter->lock, past) == ETIMEDOUT);
}

CASE void not_held(marklock_t *lock)
{
	int err = marklock_exit(lock); /* missed-remark {{may return EPERM}} */

	MARKLOCK_SYNCHRONIZED(lock);
	require(err == EPERM);
}

CASE void loop_over_locks(struct counter *counters, int count)
{
	for (int i = 0; i < count; i++)
		ADD(&counters[i], 1); /* missed-remark {{may be of another lock}} */
}

static void report(struct counter *counter, long value)
{
	require(counter->value == value && marklock_depth(&counter->lock) == 0);
	printf("%lu ", real_enters());
	counter->value = 0;
}

static void merges(struct counter *counter)
{
	in_a_row(counter, true);
	report(counter, 6);
	in_a_row(counter, false);
	report(counter, 3);
	through_a_global_pointer();
	report(counter, 3);
	loop_synchronized(counter, COUNT);
	report(counter, COUNT);
	loop_ignoring_results(counter, COUNT + 1);
	report(counter, COUNT + 1);
	require(loop_leaving_early(counter, COUNT, 100) == 0);
	report(counter, 100);
	require(loop_repairing(counter, COUNT) == 0);
	report(counter, COUNT);
	puts("");
}

static void errors(void)
{
	/* Volatile, or clang 19 makes a copy of the case for each. */
	void (*volatile unknown[])(void) = { nothing, release_published };
	marklock_t *lock = &counter_giving(0)->lock;

	keeps_errors(lock, 0, 0, 0);
	after_unknown_code(lock, unknown[0], 0);
	after_unknown_code(lock, unknown[1], EPERM);
	left_through_a_pointer(lock);
	require(tail_call(lock) == 0 && marklock_depth(lock) == 1 && marklock_exit(lock) == 0);
	while (marklock_depth(lock) < MARKLOCK_DEPTH_MAX)
		for (int i = 0; i < 1024; i++)
			require(marklock_enter(lock) == 0);
	keeps_errors(lock, EAGAIN, 0, 0);

	keeps_errors(&counter_giving(EOWNERDEAD)->lock, EOWNERDEAD, 0, ENOTRECOVERABLE);
	keeps_errors(&published->lock, ENOTRECOVERABLE, EPERM, ENOTRECOVERABLE);
	require(loop_repairing(published, COUNT) == ENOTRECOVERABLE);
	require(loop_repairing(counter_giving(EOWNERDEAD), COUNT) == 0);
	require(published->value == COUNT && tried_elsewhere(&published->lock) == 0);
	loop_with_work(published, 700);
	require(published->value == COUNT + 1400 && tried_elsewhere(&published->lock) == 0);
	loop_ignoring_results(counter_giving(EOWNERDEAD), COUNT);
	require(marklock_enter(&published->lock) == ENOTRECOVERABLE);
}

static void *count_up(void *counter)
{
	loop_synchronized(counter, COUNT * COUNT);
	return NULL;
}

static void threads_exclude_each_other(struct counter *counter)
{
	pthread_t threads[THREADS];

	for (size_t i = 0; i < THREADS; i++)
		require(pthread_create(&threads[i], NULL, count_up, counter) == 0);
	for (size_t i = 0; i < THREADS; i++)
		require(pthread_join(threads[i], NULL) == 0);
	require(counter->value == (long)THREADS * COUNT * COUNT);
}

int main(void)
{
	struct counter *other = counter_giving(0), *counter = counter_giving(0);
	int flag;

	merges(counter);
	word_is_cleared_by_another_name(counter, &counter->lock.word);
	call_between(counter);
	atomic_between(counter, &flag);
	volatile_between(counter, &flag);
	loop_between(counter, 27);
	word_is_read_between(counter);
	lock_between(counter, other);
	lock_taken_before(&counter->lock, &other->lock);
	waited_on(counter, &(struct timespec){ 0 });
	not_held(&counter->lock);
	loop_over_locks(counter, 1);
	pointer_changes(&published, &published, other);
	require(counter->value == 16 && tried_elsewhere(&counter->lock) == 0);

	start_contender(counter);
	loop_polling(counter);
	threads_exclude_each_other(counter_giving(0));
	errors();
	return 0;
}
