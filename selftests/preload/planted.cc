// SPDX-License-Identifier: GPL-2.0
/*
 * usage: planted contend|share|deadlock|deadlock-later|deadlock-unrecorded|relock|crowd|stray-signal
 *
 * A C++ program that knows nothing of marklock. With "contend", three threads each block once on
 * the mutex `orders`, and `quiet` is never contended. It then closes stderr and kills itself.
 */
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <ctime>
#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

extern "C" {
#include "../support/support.h"

/* From actor.h, which is not C++. */
void lock_many_others(void);
}

static std::mutex orders, quiet;
static std::atomic<pid_t> latest;

__attribute__((noinline)) static void place_order()
{
	latest = gettid();
	std::lock_guard<std::mutex> guard(orders);
}

static void contend()
{
	for (int i = 0; i < 3; i++) {
		std::lock_guard<std::mutex> guard(quiet);

		latest = 0;
		orders.lock();
		std::thread thread(place_order);
		AWAIT(latest && in_kernel_sleep(latest));
		orders.unlock();
		thread.join();
	}
	close(STDERR_FILENO);
	raise(SIGTERM);
}

static std::shared_mutex prices;

__attribute__((noinline)) static void read_price()
{
	latest = gettid();
	std::shared_lock<std::shared_mutex> guard(prices);
}

/* One reader blocks on `prices`. */
static int share()
{
	prices.lock();
	std::thread thread(read_price);
	AWAIT(latest && in_kernel_sleep(latest));
	prices.unlock();
	thread.join();
	read_price();
	return 0;
}

/* The first mutex is locked while the process has one thread. */
static void deadlock()
{
	std::lock_guard<std::mutex> first(orders);
	std::thread thread([] {
		std::lock_guard<std::mutex> second(quiet);
		place_order();
	});

	AWAIT(latest);
	puts("deadlocked");
	fflush(stdout);
	quiet.lock();
}

/* The main thread is blocked on `orders` before its last holder gets it. */
static void deadlock_later()
{
	static std::atomic<pid_t> heir;
	static std::atomic<bool> held;
	std::lock_guard<std::mutex> first(quiet);
	std::thread passer([] {
		std::lock_guard<std::mutex> guard(orders);

		held = true;
		AWAIT(latest && in_kernel_sleep(latest));
	});

	AWAIT(held);
	std::thread thread([&passer] {
		heir = gettid();
		std::lock_guard<std::mutex> second(orders);

		passer.join();
		printf("deadlocked %d\n", gettid());
		fflush(stdout);
		quiet.lock();
	});

	AWAIT(heir && in_kernel_sleep(heir));
	place_order();
}

/* Both holds are biased. One loses its record before it is contended, and the other after. */
static void deadlock_unrecorded()
{
	std::thread([] {}).join();
	std::lock_guard<std::mutex> first(orders);
	std::thread thread([] {
		std::lock_guard<std::mutex> second(quiet);
		lock_many_others();
		place_order();
	});

	AWAIT(latest && in_kernel_sleep(latest));
	lock_many_others();
	quiet.lock();
}

static void relock()
{
	std::lock_guard<std::mutex> first(orders);

	place_order();
}

/* POSIX leaves this undefined, but the Open POSIX Test Suite does it. */
static int signal_from_a_child()
{
	auto *cond = static_cast<pthread_cond_t *>(shared_memory(sizeof(pthread_cond_t)));
	std::thread waiter([&] {
		std::lock_guard<std::mutex> guard(orders);
		latest = gettid();
		require(!pthread_cond_wait(cond, orders.native_handle()));
	});

	AWAIT(latest && in_kernel_sleep(latest));
	pid_t child = fork_child();
	if (!child)
		_exit(pthread_cond_signal(cond));
	require(!child_status(child) && !pthread_cond_signal(cond));
	waiter.join();
	return 0;
}

static bool idles_for_a_second()
{
	clock_t start = clock();

	sleep(1);
	return clock() - start < CLOCKS_PER_SEC / 20;
}

/* Returns 0 if thousands of contenders and waiters come to leave the CPUs alone. */
static int crowd()
{
	std::unique_lock<std::mutex> held(orders);
	std::condition_variable released;
	std::vector<std::thread> threads;
	bool idle = false, over = false;

	for (int i = 0; i < 1500; i++) {
		threads.emplace_back(place_order);
		threads.emplace_back([&] {
			std::unique_lock<std::mutex> guard(quiet);
			released.wait(guard, [&] { return over; });
		});
	}
	for (int tries = 0; tries < 20 && !idle; tries++)
		idle = idles_for_a_second();

	quiet.lock();
	over = true;
	quiet.unlock();
	released.notify_all();
	held.unlock();
	for (std::thread &thread : threads)
		thread.join();
	return !idle;
}

int main(int argc, char **argv)
{
	const char *what = argc == 2 ? argv[1] : "";

	if (!strcmp(what, "contend"))
		contend();
	else if (!strcmp(what, "share"))
		return share();
	else if (!strcmp(what, "deadlock"))
		deadlock();
	else if (!strcmp(what, "deadlock-unrecorded"))
		deadlock_unrecorded();
	else if (!strcmp(what, "deadlock-later"))
		deadlock_later();
	else if (!strcmp(what, "relock"))
		relock();
	else if (!strcmp(what, "crowd"))
		return crowd();
	else if (!strcmp(what, "stray-signal"))
		return signal_from_a_child();
	return 2;
}
