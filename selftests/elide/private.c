// SPDX-License-Identifier: GPL-2.0
/* Locks in local and new objects: those that go, and those that must stay. */
#include <setjmp.h>
#include <stdio.h>

#include "cases.h"

struct buffer {
#if __clang_major__ >= 15
	size_t first; /* an array here could not be told from the whole object */
#endif
	char text[16];
	marklock_t lock;
	size_t length;
};

NOINLINE void add(struct counter *counter, long amount)
{
	MARKLOCK_SYNCHRONIZED(&counter->lock);
	counter->value += amount;
	marklock_notify_all(&counter->lock);
}

NOINLINE void add_twice(struct counter *counter, long amount)
{
	MARKLOCK_SYNCHRONIZED(&counter->lock);
	add(counter, amount);
	add(counter, amount);
}

static struct counter *new_counter(void)
{
	struct counter *counter = malloc(sizeof(*counter));

	require(counter);
	*counter = (struct counter){ .value = 1 };
	return counter;
}

CASE void through_calls(void)
{
	struct counter counter = { .value = 1 };

	add(&counter, 1);	/* done-remark {{lock elided}} */
	add_twice(&counter, 2); /* done-remark {{lock elided}} */
	require(counter.value == 6);
}

CASE void from_a_constructor(void)
{
	struct counter *counter = new_counter();

	add(counter, 1); /* done-remark {{lock elided}} */
	require(counter->value == 2);
	free(counter);
}

CASE void beside_an_array(const char *text)
{
	struct buffer buffer = { 0 };

	for (; *text; text++) {
		int err;

		MARKLOCK_SYNCHRONIZED_OR(&buffer.lock, err); /* done-remark {{lock elided}} */
		require(err == 0);
		buffer.text[buffer.length++] = *text;
	}
	require(strcmp(buffer.text, "abc") == 0);
}

CASE void by_string_functions(const char *text)
{
	struct buffer buffer = { 0 };

	MARKLOCK_SYNCHRONIZED(&buffer.lock); /* done-remark {{lock elided}} */
	buffer.length = snprintf(buffer.text, sizeof(buffer.text), "%zu", strlen(text));
	memcpy(buffer.text + buffer.length, text, strlen(text));
	strncat(buffer.text, text, 2);
	require(strcmp(buffer.text, "3abcab") == 0);
}

NOINLINE struct counter *chained(struct counter *counter)
{
	add(counter, 1);
	return counter;
}

CASE void in_a_chain(void)
{
	struct counter counter = { 0 };

	require(chained(chained(&counter))->value == 2); /* done-remark 2 {{lock elided}} */
}

CASE void printed(int number)
{
	struct buffer buffer = { .text = "abc" };
	char line[32];

	MARKLOCK_SYNCHRONIZED(&buffer.lock); /* done-remark {{lock elided}} */
	snprintf(line, sizeof(line), "%d pieces of %s", number, buffer.text);
	require(strcmp(line, "2 pieces of abc") == 0);
}

CASE void held_across_unknown_code(void)
{
	marklock_t lock = { 0 };

	require(marklock_try_enter(&lock) == 0); /* done-remark {{lock elided}} */
	require(marklock_enter(&lock) == 0);	 /* done-remark {{lock elided}} */
	nothing();
	require(marklock_exit(&lock) == 0);
	require(marklock_exit(&lock) == 0);
}

CASE void of_a_class(marklock_class_t *klass)
{
	struct counter counter;

	require(marklock_init(&counter.lock, klass) == 0);
	counter.value = 0;
	add(&counter, 1); /* done-remark {{lock elided}} */
	require(counter.value == 1);
}

CASE void escapes_while_held(void)
{
	struct counter counter = { 0 };

	MARKLOCK_SYNCHRONIZED(&counter.lock); /* missed-remark {{the object escapes}} */
	require(tried_elsewhere(&counter.lock) == EBUSY);
}

NOINLINE void publish(long *value)
{
	published = (struct counter *)((char *)value - offsetof(struct counter, value));
}

CASE void escapes_by_a_member(void)
{
	struct counter counter = { 0 };

	MARKLOCK_SYNCHRONIZED(&counter.lock); /* missed-remark {{the object escapes}} */
	publish(&counter.value);
	require(published_depth() == 1);
	published = NULL;
}

NOINLINE struct counter *if_positive(struct counter *counter)
{
	return counter->value > 0 ? counter : NULL;
}

CASE void escapes_by_a_result(long value)
{
	struct counter counter = { .value = value };

	MARKLOCK_SYNCHRONIZED(&counter.lock); /* missed-remark {{the object escapes}} */
	require(tried_elsewhere(&if_positive(&counter)->lock) == EBUSY);
}

CASE void escapes_as_text(void)
{
	struct buffer buffer = { 0 };
	char line[32], *text;
	struct buffer *found;

	MARKLOCK_SYNCHRONIZED(&buffer.lock); /* missed-remark {{the object escapes}} */
	snprintf(line, sizeof(line), "%20p", buffer.text);
	require(sscanf(line, "%p", (void **)&text) == 1);
	found = (struct buffer *)(text - offsetof(struct buffer, text));
	require(tried_elsewhere(&found->lock) == EBUSY);
}

CASE void waited_on(const struct timespec *past)
{
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{waited on, hashed, inspected}} */
	require(marklock_wait_until(&lock, past) == ETIMEDOUT);
}

CASE void hashed(void)
{
	marklock_t lock = { 0 };
	uint32_t hash;

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{waited on, hashed, inspected}} */
	require(marklock_hash(&lock, &hash) == 0 && hash);
}

CASE void inspected(void)
{
	struct marklock_info info;
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{waited on, hashed, inspected}} */
	require(marklock_inspect(&lock, &info) == 0 && info.depth == 1);
}

CASE void depth_is_read(void)
{
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{waited on, hashed, inspected}} */
	require(marklock_depth(&lock) == 1);
}

CASE void word_is_read(void)
{
	marklock_t lock = { 0 };

	MARKLOCK_SYNCHRONIZED(&lock); /* missed-remark {{read or write the lock's word}} */
	require(lock.word != 0);
}

CASE void bytes_are_read(size_t size)
{
	struct buffer buffer = { 0 };
	char seen = 0;

	MARKLOCK_SYNCHRONIZED(&buffer.lock); /* missed-remark {{read or write the lock's word}} */
	for (size_t i = 0; i < size; i++)
		seen |= ((char *)&buffer)[i];
	require(seen);
}

CASE void copied_out(struct counter *copy)
{
	struct counter counter = { 0 };

	add(&counter, 1); /* missed-remark {{read or write the lock's word}} */
	*copy = counter;
	require(copy->lock.word != 0);
}

CASE void copied_in(const struct counter *lost)
{
	struct counter counter = *lost;

	/* missed-remark@+1 {{read or write the lock's word}} */
	require(marklock_enter(&counter.lock) == ENOTRECOVERABLE);
}

CASE void not_zero(void)
{
	marklock_t lock = { .word = MARKLOCK_TAG_MARKED };

	require(marklock_enter(&lock) == ESTALE); /* missed-remark {{the lock's word}} */
}

CASE void zero_on_one_path(bool clear)
{
	struct counter counter;

	if (clear)
		memset(&counter, 0, sizeof(counter));
	nothing();
	add(&counter, 1); /* missed-remark {{not known to start as zero}} */
}

CASE void left_once_too_often(void)
{
	marklock_t lock = { 0 };

	require(marklock_enter(&lock) == 0); /* missed-remark {{may return EPERM}} */
	require(marklock_exit(&lock) == 0);
	require(marklock_exit(&lock) == EPERM);
}

CASE void notified_unheld(void)
{
	struct counter counter = { 0 };

	add(&counter, 1); /* missed-remark {{may return EPERM}} */
	require(marklock_notify(&counter.lock) == EPERM);
}

CASE void entered_to_the_limit(void)
{
	marklock_t lock = { 0 };
	unsigned int depth = 0;

	while (marklock_enter(&lock) == 0) /* missed-remark {{do not pair up}} */
		depth++;
	require(depth == MARKLOCK_DEPTH_MAX);
	while (depth--)
		require(marklock_exit(&lock) == 0);
}

CASE void jumped_back_into(void)
{
	marklock_t lock = { 0 };
	jmp_buf start;
	int again = setjmp(start);

	if (!again)
		require(marklock_enter(&lock) == 0); /* missed-remark {{setjmp}} */
	require(marklock_exit(&lock) == (again ? EPERM : 0));
	if (!again)
		longjmp(start, 1);
}

/* Clang has these builtins on few CPUs. */
#ifdef __x86_64__
NOINLINE void jump(void **start)
{
	__builtin_longjmp(start, 1);
}

CASE void jumped_back_into_by_a_builtin(void)
{
	marklock_t lock = { 0 };
	void *start[5];

	require(marklock_enter(&lock) == 0); /* missed-remark {{setjmp}} */
	if (!__builtin_setjmp(start)) {
		require(marklock_exit(&lock) == 0);
		jump(start);
	}
	require(marklock_exit(&lock) == EPERM);
}
#endif

int main(void)
{
	marklock_class_t *klass;
	struct counter copy;

	require(marklock_class_open(NULL, "counter", &klass) == 0);
	through_calls();
	from_a_constructor();
	beside_an_array("abc");
	by_string_functions("abc");
	in_a_chain();
	printed(2);
	held_across_unknown_code();
	of_a_class(klass);
	printf("%lu\n", real_enters());

	escapes_while_held();
	escapes_by_a_member();
	escapes_by_a_result(1);
	escapes_as_text();
	waited_on(&(struct timespec){ 0 });
	hashed();
	inspected();
	depth_is_read();
	word_is_read();
	bytes_are_read(sizeof(struct buffer));
	copied_out(&copy);
	copied_in(counter_giving(ENOTRECOVERABLE));
	not_zero();
	zero_on_one_path(true);
	left_once_too_often();
	notified_unheld();
	entered_to_the_limit();
	jumped_back_into();
#ifdef __x86_64__
	jumped_back_into_by_a_builtin();
#endif
	return 0;
}
