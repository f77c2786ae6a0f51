// SPDX-License-Identifier: GPL-2.0
/* A C++ plugin. It locks its mutex inline, and libstdc++ waits on its condition. */
#include <condition_variable>
#include <thread>

#include "preload/game.h"

static std::mutex mutex;
static std::condition_variable changed __attribute__((init_priority(999)));
static int turns;

static void play(int parity)
{
	for (int i = 0; i < GAME_ROUNDS; i++) {
		std::unique_lock<std::mutex> lock(mutex);

		changed.wait(lock, [&] { return turns % 2 == parity; });
		turns++;
		changed.notify_all();
	}
}

extern "C" {
extern const struct calls plugin_calls;
extern int plugin_turns;
}

const struct calls plugin_calls = BOUND_CALLS;
int plugin_turns;

__attribute__((constructor(1000))) static void play_alone()
{
	std::thread other(play, 1);

	play(0);
	other.join();
	plugin_turns = turns;
}
