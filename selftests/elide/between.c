// SPDX-License-Identifier: GPL-2.0
/* Work between two holds, which stays outside both unless it is brief. */
#include "cases.h"

struct pair {
	long first, second;
};

static __thread long own_total;

CASE void arithmetic(struct counter *counter, long *results, long a, long b, double c)
{
	ADD(counter, 1);
	results[0] = a / b + a % 7 + __builtin_popcountl(a) + (a < b ? a : b);
	results[1] = (long)(c / (double)a + c * c);
	ADD(counter, 1); /* done-remark {{holds merged:}} */
}

CASE void small_copy(struct counter *counter, struct pair *restrict to,
		     const struct pair *restrict from)
{
	static struct counter apart;

	ADD(&apart, 1);
	*to = *from;
	ADD(&apart, 1); /* done-remark {{holds merged:}} */
	counter->value += apart.value;
}

CASE char *fill_of_any_size(struct counter *counter, size_t size)
{
	char *bytes = malloc(size);

	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	memset(bytes, 1, size);
	ADD(counter, 1);
	return bytes;
}

CASE char *large_fill(struct counter *counter)
{
	char *bytes = malloc(1 << 20);

	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	memset(bytes, 1, 1 << 20);
	ADD(counter, 1);
	return bytes;
}

CASE void string_function(struct counter *counter, const char *text)
{
	size_t length;

	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	length = strlen(text);
	ADD(counter, length);
}

NOINLINE long square(long n)
{
	return n * n;
}

CASE void visible_function(struct counter *counter, long n)
{
	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	n = square(n);
	ADD(counter, n);
}

CASE void thread_local_variable(struct counter *counter)
{
	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	own_total++;
	ADD(counter, 1);
}

CASE void wide_division(struct counter *counter, __uint128_t a, __uint128_t b)
{
	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	a /= b;
	ADD(counter, a);
}

CASE void wide_conversion(struct counter *counter, __uint128_t a)
{
	double converted;

	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	converted = (double)a;
	ADD(counter, converted);
}

CASE void intrinsic(struct counter *counter, double base, int exponent)
{
	ADD(counter, 1); /* missed-remark {{may take long or make a call}} */
	base = __builtin_powi(base, exponent) + 1;
	ADD(counter, base);
}

CASE void const_function(struct counter *counter)
{
	unsigned int depth;

	ADD(counter, 1); /* missed-remark {{may block or synchronize}} */
	depth = published_depth_as_const(0);
	ADD(counter, depth);
}

static void get_depth(unsigned int *depth)
{
	*depth = published_depth_as_const(1);
}

/* Nothing is merged here, and the call appears only through inlining. */
CASE void const_function_before_a_hold(struct counter *counter)
{
	unsigned int depth;

	get_depth(&depth);
	ADD(counter, depth);
}

CASE void const_function_in_a_loop(struct counter *counter, long count)
{
	for (long i = 0; i < count; i++) {
		unsigned int depth = published_depth_as_const(i);

		ADD(counter, depth); /* missed-remark {{may block or synchronize}} */
	}
}

static void added(long amount)
{
	require(published->value == amount);
	published->value = 0;
}

int main(void)
{
	struct counter *counter = counter_giving(0);
	struct pair from = { 1, 2 }, to;
	volatile __uint128_t three = 3;
	long results[2];

	arithmetic(counter, results, 9, 2, 3);
	require(results[0] == 10 && results[1] == 9);
	small_copy(counter, &to, &from);
	require(to.first == 1 && to.second == 2);
	added(4);

	free(fill_of_any_size(counter, three));
	free(large_fill(counter));
	string_function(counter, "abc");
	visible_function(counter, 3);
	thread_local_variable(counter);
	require(own_total == 1);
	added(20);

	wide_division(counter, three, three);
	wide_conversion(counter, three);
	intrinsic(counter, 2, three);
	added(16);
	require(runtime_calls == 3 && runtime_calls_with_lock == 0);

	const_function(counter);
	const_function_before_a_hold(counter);
	const_function_in_a_loop(counter, 3);
	added(1);
	return 0;
}
