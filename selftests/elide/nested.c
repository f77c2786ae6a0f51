// SPDX-License-Identifier: GPL-2.0
/* Enters of a lock that is already held. */
#include <stdio.h>

#include "cases.h"

static void add(struct counter *counter, long amount)
{
	MARKLOCK_SYNCHRONIZED(&counter->lock); /* done-remark 4 {{nested enter elided}} */
	counter->value += amount;
}

CASE void method_calls_method(struct counter *counter, int count)
{
	MARKLOCK_SYNCHRONIZED(&counter->lock);
	for (int i = 0; i < count; i++) {
		add(counter, 1);
		add(counter, 2);
	}
	{
		MARKLOCK_SYNCHRONIZED(&counter->lock); /* done-remark {{nested enter elided}} */
		add(counter, 3);
	}
}

CASE void transfer(struct counter *from, struct counter *to)
{
	MARKLOCK_SYNCHRONIZED(&from->lock);
	MARKLOCK_SYNCHRONIZED(&to->lock);
	add(to, 1);
	/* The second enter may have run a repair function. */
	add(from, -1);
}

CASE void keeps_errors(marklock_t *lock, int outer, int inner, int left)
{
	int results[4];

	results[0] = marklock_enter(lock);
	results[1] = marklock_enter(lock); /* done-remark {{nested enter elided}} */
	results[2] = marklock_exit(lock);
	results[3] = marklock_exit(lock);
	require(results[0] == outer && results[1] == inner);
	require(results[2] == left && results[3] == left);
}

CASE void depth_is_read(marklock_t *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	MARKLOCK_SYNCHRONIZED(lock); /* missed-remark {{nested enter not elided: the lock is}} */
	require(marklock_depth(lock) == 2);
}

CASE void depth_is_read_elsewhere(marklock_t *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	MARKLOCK_SYNCHRONIZED(lock); /* missed-remark {{could read the depth}} */
	require(published_depth() == 2);
}

static ssize_t write_at_depth_two(void *lock, const char *text, size_t size)
{
	(void)text;
	require(marklock_depth(lock) == 2);
	return (ssize_t)size;
}

CASE void depth_is_read_by_a_stream(marklock_t *lock, FILE *stream)
{
	MARKLOCK_SYNCHRONIZED(lock);
	MARKLOCK_SYNCHRONIZED(lock); /* missed-remark {{could read the depth}} */
	fputs("a line\n", stream);
}

CASE void released_by_a_call(marklock_t *lock)
{
	require(marklock_enter(lock) == 0);
	release_published();
	require(marklock_enter(lock) == 0); /* missed-remark {{may have released}} */
	require(marklock_exit(lock) == 0);
	require(marklock_exit(lock) == EPERM);
}

CASE void released_by_another_name(marklock_t *lock, marklock_t *same)
{
	require(marklock_enter(lock) == 0);
	require(marklock_exit(same) == 0);
	require(marklock_enter(lock) == 0); /* missed-remark {{may have released}} */
	require(marklock_exit(lock) == 0);
	require(marklock_exit(lock) == EPERM);
}

CASE void returns_holding_both(marklock_t *lock)
{
	marklock_enter(lock);
	marklock_enter(lock); /* missed-remark {{could read the depth}} */
}

int main(void)
{
	struct counter *counter = counter_giving(0);
	FILE *stream = fopencookie(counter, "w",
				   (cookie_io_functions_t){ .write = write_at_depth_two });

	require(stream && setvbuf(stream, NULL, _IONBF, 0) == 0);
	method_calls_method(counter, 10);
	transfer(counter, counter);
	require(counter->value == 33);
	keeps_errors(&counter->lock, 0, 0, 0);
	printf("%lu\n", real_enters());

	depth_is_read(&counter->lock);
	depth_is_read_elsewhere(&counter->lock);
	depth_is_read_by_a_stream(&counter->lock, stream);
	released_by_a_call(&counter->lock);
	released_by_another_name(&counter->lock, &counter->lock);
	returns_holding_both(&counter->lock);
	require(published_depth() == 2);
	keeps_errors(&counter_giving(EOWNERDEAD)->lock, EOWNERDEAD, 0, 0);
	keeps_errors(&counter_giving(ENOTRECOVERABLE)->lock, ENOTRECOVERABLE, ENOTRECOVERABLE,
		     EPERM);
	return 0;
}
