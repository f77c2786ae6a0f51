/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For variants that are about a bias in a region. Only the module gives a region biases. On futexes
 * such a variant would pass without reaching its subject, so there it is no part of the program.
 */
#ifndef SELFTESTS_REGION_BIAS_H
#define SELFTESTS_REGION_BIAS_H

#include <kselftest_harness.h>

#include "support.h"

/* A child finds out, so that the tests still start with a library that has not been used. */
static inline bool regions_have_bias(void)
{
	pid_t child = fork_child();
	marklock_t *lock;
	int status;

	if (!child)
		_exit(has_bias(arena_open(true, sizeof(*lock), &lock)));
	status = child_status(child);
	require(status <= 1);
	return status;
}

static inline int run_with_region_bias_in(char **variants, size_t count, int argc, char **argv)
{
	char **args = alloca((2 * count + argc + 1) * sizeof(*args)), **next = args;

	if (regions_have_bias())
		return test_harness_run(argc, argv);

	*next++ = argv[0];
	for (size_t i = 0; i < count; i++) {
		*next++ = "-V";
		*next++ = variants[i];
	}
	memcpy(next, argv + 1, argc * sizeof(*argv));
	return test_harness_run(argc + 2 * (int)count, args);
}

/* In place of TEST_HARNESS_MAIN. Its arguments are the names of those variants, as strings. */
#define TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN(...)                                          \
	int main(int argc, char **argv)                                                     \
	{                                                                                   \
		char *variants[] = { __VA_ARGS__ };                                         \
                                                                                            \
		return run_with_region_bias_in(variants, ARRAY_SIZE(variants), argc, argv); \
	}

#endif /* SELFTESTS_REGION_BIAS_H */
