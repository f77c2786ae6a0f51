// SPDX-License-Identifier: GPL-2.0
/* The header in C++17. */
#include <marklock.h>
#include <stdexcept>
#include <thread>
#include <type_traits>

#include "kselftest.h"

static_assert(sizeof(marklock_t) == 8);
static_assert(alignof(marklock_t) == 8);
static_assert(std::is_trivial_v<marklock_t>);

static marklock_t lock;

static bool counts_exactly()
{
	long count = 0;
	auto count_up = [&count] {
		for (int i = 0; i < 200000; i++) {
			MARKLOCK_SYNCHRONIZED(&lock);
			count++;
		}
	};
	std::thread other(count_up);

	count_up();
	other.join();
	return count == 400000;
}

static bool an_exception_releases()
{
	try {
		MARKLOCK_SYNCHRONIZED(&lock);
		if (marklock_depth(&lock) == 1)
			throw std::runtime_error("held");
	} catch (const std::runtime_error &) {
		return marklock_depth(&lock) == 0;
	}
	return false;
}

int main()
{
	ksft_print_header();
	ksft_set_plan(2);
	ksft_test_result(counts_exactly(), "counts_exactly\n");
	ksft_test_result(an_exception_releases(), "an_exception_releases\n");
	ksft_finished();
}
