// SPDX-License-Identifier: GPL-2.0
/* The headers in C++17. */
#include <condition_variable>
#include <marklock.hpp>
#include <mutex>
#include <shared_mutex>
#include <stdexcept>
#include <thread>
#include <type_traits>

#include "kselftest.h"

static_assert(sizeof(marklock_t) == 8);
static_assert(alignof(marklock_t) == 8);
static_assert(std::is_trivial_v<marklock_t>);

static_assert(sizeof(marklock_mutex) == sizeof(marklock_t));
static_assert(std::is_standard_layout_v<marklock_mutex>);
static_assert(std::is_trivially_destructible_v<marklock_mutex>);
static_assert(!std::is_copy_constructible_v<marklock_mutex>);

using namespace std::chrono_literals;
using std::chrono::steady_clock;
using std::chrono::system_clock;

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

static unsigned int depth(marklock_mutex &mutex)
{
	return marklock_depth(mutex.native_handle());
}

template <class Action> static int error_of(Action action)
{
	try {
		action();
	} catch (const std::system_error &error) {
		return error.code().value();
	}
	return 0;
}

template <class Test> static bool in_another_thread(Test test)
{
	bool result = false;

	std::thread([&] { result = test(); }).join();
	return result;
}

static void await_contender(marklock_mutex &mutex)
{
	marklock_info info;

	while (!marklock_inspect(mutex.native_handle(), &info) && !info.contenders)
		std::this_thread::yield();
}

static void die_holding(marklock_mutex &mutex)
{
	std::thread([&] { mutex.lock(); }).join();
}

static bool is_repairable(marklock_mutex &mutex)
{
	bool repaired = false;

	mutex.lock([&] { repaired = true; });
	mutex.unlock();
	return repaired;
}

static bool readers_share()
{
	marklock_mutex mutex;
	const std::shared_lock reader(mutex);

	return in_another_thread([&] {
		       return !mutex.try_lock_for(1ms) &&
			      std::shared_lock(mutex, std::try_to_lock).owns_lock() &&
			      std::shared_lock(mutex, 1ms).owns_lock();
	       }) &&
	       error_of([&] { mutex.lock(); }) == EDEADLK;
}

static bool modes_change()
{
	marklock_mutex mutex;
	bool shared, alone;

	mutex.lock();
	mutex.downgrade();
	shared = !depth(mutex);
	alone = mutex.try_upgrade() &&
		in_another_thread([&] { return !mutex.try_lock_shared_for(1ms); });
	mutex.unlock();
	return shared && alone;
}

static bool a_readers_guard_leaves_a_death_repairable()
{
	marklock_mutex mutex;

	die_holding(mutex);
	return error_of([&] { const std::shared_lock reader(mutex); }) == EOWNERDEAD &&
	       is_repairable(mutex);
}

static bool guards_nest()
{
	marklock_mutex mutex;
	bool nested;

	{
		const std::lock_guard outer(mutex);
		const std::unique_lock inner(mutex, std::try_to_lock);

		nested = inner.owns_lock() && depth(mutex) == 2;
	}
	return nested && depth(mutex) == 0;
}

static bool scoped_lock_takes_two_in_either_order()
{
	marklock_mutex a, b;
	long count = 0;
	auto count_up = [&count](marklock_mutex *first, marklock_mutex *second) {
		for (int i = 0; i < 50000; i++) {
			const std::scoped_lock both(*first, *second);

			count++;
		}
	};
	std::thread other(count_up, &b, &a);

	count_up(&a, &b);
	other.join();
	return count == 100000;
}

static bool tries_fail_no_sooner_than_asked()
{
	marklock_mutex mutex;
	const std::lock_guard held(mutex);

	return in_another_thread([&] {
		const auto soon = steady_clock::now() + 10ms;
		const auto later = system_clock::now() + 20ms;

		return !mutex.try_lock() && !std::unique_lock(mutex, 10ms) &&
		       steady_clock::now() >= soon && !std::unique_lock(mutex, later) &&
		       system_clock::now() >= later && !mutex.try_lock_for(-1s) &&
		       !mutex.try_lock_until(system_clock::time_point::min());
	});
}

template <class Limit> static bool waits_for_the_holder(Limit limit)
{
	marklock_mutex mutex;
	std::unique_lock held(mutex);
	bool taken = false;
	std::thread other([&] { taken = std::unique_lock(mutex, limit).owns_lock(); });

	await_contender(mutex);
	held.unlock();
	other.join();
	return taken;
}

static bool the_longest_limits_do_not_overflow()
{
	return waits_for_the_holder(std::chrono::hours::max()) &&
	       waits_for_the_holder(system_clock::time_point::max());
}

static bool waits_and_notifies()
{
	marklock_mutex mutex;
	const std::lock_guard held(mutex);
	const bool timed_out = !mutex.wait_for(1ms);
	std::thread other([&] {
		const std::lock_guard also(mutex);

		mutex.notify_one();
		mutex.wait();
	});
	const bool notified = mutex.wait_for(1h);

	mutex.notify_all();
	mutex.unlock();
	other.join();
	mutex.lock();
	return timed_out && notified;
}

static bool serves_condition_variable_any()
{
	marklock_mutex mutex;
	std::condition_variable_any changed;
	std::unique_lock held(mutex);
	bool ready = false;
	std::thread other([&] {
		const std::lock_guard also(mutex);

		ready = true;
		changed.notify_one();
	});

	changed.wait(held, [&] { return ready; });
	other.join();
	return depth(mutex) == 1;
}

static bool misuse_throws()
{
	marklock_mutex mutex;

	return error_of([&] { mutex.wait(); }) == EPERM &&
	       error_of([&] { mutex.notify_all(); }) == EPERM;
}

static bool a_guard_never_holds_torn_data()
{
	marklock_mutex mutex;

	die_holding(mutex);
	return error_of([&] { const std::lock_guard held(mutex); }) == EOWNERDEAD &&
	       depth(mutex) == 0 && error_of([&] { mutex.try_lock(); }) == EOWNERDEAD &&
	       is_repairable(mutex);
}

static bool a_wait_that_throws_leaves_it_repairable()
{
	marklock_mutex mutex;
	std::thread victim;
	const int err = error_of([&] {
		const std::lock_guard outer(mutex);
		const std::lock_guard inner(mutex);

		victim = std::thread([&] { mutex.lock(); });
		mutex.wait();
	});

	victim.join();
	return err == EOWNERDEAD && depth(mutex) == 0 && is_repairable(mutex);
}

static bool a_guard_runs_the_repairer()
{
	marklock_mutex mutex;
	int repairs = 0;

	die_holding(mutex);
	marklock_set_repair(
		nullptr, [](marklock_t *, void *count) { return ++*static_cast<int *>(count) - 1; },
		&repairs);
	const int err = error_of([&] { const std::lock_guard held(mutex); });

	marklock_set_repair(nullptr, nullptr, nullptr);
	return !err && repairs == 1;
}

static bool a_repair_runs_once()
{
	marklock_mutex mutex;
	unsigned int repairs = 0;

	die_holding(mutex);
	for (int i = 0; i < 2; i++) {
		mutex.lock([&] { repairs += depth(mutex); });
		mutex.unlock();
	}
	return repairs == 1;
}

static bool a_failed_repair_releases()
{
	marklock_mutex mutex;
	auto fail = [] { throw std::system_error(EIO, std::generic_category()); };

	die_holding(mutex);
	return error_of([&] { mutex.lock(fail); }) == EIO && depth(mutex) == 0 &&
	       is_repairable(mutex);
}

#define CASE(test) std::pair(#test, &(test))

int main()
{
	const auto cases = {
		CASE(counts_exactly),
		CASE(an_exception_releases),
		CASE(readers_share),
		CASE(modes_change),
		CASE(a_readers_guard_leaves_a_death_repairable),
		CASE(guards_nest),
		CASE(scoped_lock_takes_two_in_either_order),
		CASE(tries_fail_no_sooner_than_asked),
		CASE(the_longest_limits_do_not_overflow),
		CASE(waits_and_notifies),
		CASE(serves_condition_variable_any),
		CASE(misuse_throws),
		CASE(a_guard_never_holds_torn_data),
		CASE(a_wait_that_throws_leaves_it_repairable),
		CASE(a_guard_runs_the_repairer),
		CASE(a_repair_runs_once),
		CASE(a_failed_repair_releases),
	};

	ksft_print_header();
	ksft_set_plan(cases.size());
	for (const auto &[name, test] : cases)
		ksft_test_result(test(), "%s\n", name);
	ksft_finished();
}
