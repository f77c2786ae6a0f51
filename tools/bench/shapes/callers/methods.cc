// SPDX-License-Identifier: MIT
/* Callers in C++: a class that guards its member with each lock's own wrapper. */
#include <absl/synchronization/mutex.h>
#include <nsync.h>

#include <marklock.hpp>
#include <mutex>

#include "../callers.h"

namespace
{

struct no_mutex {
	void lock()
	{
	}

	void unlock()
	{
	}
};

struct nsync_mutex {
	void lock()
	{
		nsync::nsync_mu_lock(&mu);
	}

	void unlock()
	{
		nsync::nsync_mu_unlock(&mu);
	}

private:
	nsync::nsync_mu mu;
};

template <class Mutex> class counter
{
public:
	static void loop(void *object, uint64_t rounds)
	{
		while (rounds--)
			static_cast<counter *>(object)->pair();
	}

	static void methods(void *object, uint64_t rounds)
	{
		while (rounds--)
			static_cast<counter *>(object)->method();
	}

private:
	__attribute__((always_inline)) void pair()
	{
		const std::lock_guard<Mutex> guard(mutex);

		count = count + 1;
	}

	METHOD void method()
	{
		pair();
	}

	volatile uint64_t count;
	Mutex mutex;
};

struct abseil_mutex : absl::Mutex {
	void lock()
	{
		Lock();
	}

	void unlock()
	{
		Unlock();
	}
};

} // namespace

const struct callers CALLERS(cxx) = {
	.bare = { counter<no_mutex>::loop, counter<no_mutex>::methods },
	.marklock = { counter<marklock_mutex>::loop, counter<marklock_mutex>::methods },
	.glibc = { counter<std::mutex>::loop, counter<std::mutex>::methods },
	.nsync = { counter<nsync_mutex>::loop, counter<nsync_mutex>::methods },
	.abseil = { counter<abseil_mutex>::loop, counter<abseil_mutex>::methods },
};
