/* SPDX-License-Identifier: MIT */
/* A marklock for std::lock_guard, std::unique_lock and std::scoped_lock. See marklock_mutex(3). */
#ifndef MARKLOCK_HPP
#define MARKLOCK_HPP

#include <algorithm>
#include <chrono>
#include <marklock.h>
#include <system_error>

/* It is just the word, so zeroed memory in a region is a marklock_mutex too. */
class marklock_mutex
{
public:
	using native_handle_type = marklock_t *;

	constexpr marklock_mutex() noexcept = default;
	marklock_mutex(const marklock_mutex &) = delete;
	marklock_mutex &operator=(const marklock_mutex &) = delete;

	/* If these throw, the lock is not held. After EOWNERDEAD the next holder can repair it. */

	__attribute__((always_inline)) void lock()
	{
		entered(marklock_enter(&word));
	}

	__attribute__((always_inline)) bool try_lock()
	{
		return entered(marklock_try_enter(&word));
	}

	template <class Clock, class Duration>
	bool try_lock_until(const std::chrono::time_point<Clock, Duration> &when)
	{
		return entered(call_until(marklock_enter_until, when));
	}

	template <class Rep, class Period>
	bool try_lock_for(const std::chrono::duration<Rep, Period> &time)
	{
		return try_lock_until(std::chrono::steady_clock::now() + seconds(time));
	}

	/* Calls @repair, with the lock held, if the last holder died with it. */
	template <class Repair> void lock(Repair &&repair)
	{
		int err = marklock_enter(&word);

		if (err != EOWNERDEAD)
			return check(err);
		try {
			repair();
			check(marklock_consistent(&word));
		} catch (...) {
			marklock_keep_repairable();
			unlock();
			throw;
		}
	}

	/* This fails only where nothing is held, as after a wait's ENOTRECOVERABLE. */
	__attribute__((always_inline)) void unlock() noexcept
	{
		marklock_exit(&word);
	}

	/* For std::shared_lock. A reader that calls lock() gets EDEADLK thrown. */

	__attribute__((always_inline)) void lock_shared()
	{
		entered<true>(marklock_enter_shared(&word));
	}

	__attribute__((always_inline)) bool try_lock_shared()
	{
		return entered<true>(marklock_try_enter_shared(&word));
	}

	template <class Clock, class Duration>
	bool try_lock_shared_until(const std::chrono::time_point<Clock, Duration> &when)
	{
		return entered<true>(call_until(marklock_enter_shared_until, when));
	}

	template <class Rep, class Period>
	bool try_lock_shared_for(const std::chrono::duration<Rep, Period> &time)
	{
		return try_lock_shared_until(std::chrono::steady_clock::now() + seconds(time));
	}

	__attribute__((always_inline)) void unlock_shared() noexcept
	{
		marklock_exit_shared(&word);
	}

	void downgrade()
	{
		check(marklock_downgrade(&word));
	}

	bool try_upgrade()
	{
		return entered(marklock_try_upgrade(&word));
	}

	/* A wait that throws EOWNERDEAD holds the lock, as the caller's guard expects. */

	void wait()
	{
		waited(marklock_wait(&word));
	}

	template <class Clock, class Duration>
	bool wait_until(const std::chrono::time_point<Clock, Duration> &when)
	{
		int err = call_until(marklock_wait_until, when);

		if (err != ETIMEDOUT)
			waited(err);
		return !err;
	}

	template <class Rep, class Period>
	bool wait_for(const std::chrono::duration<Rep, Period> &time)
	{
		return wait_until(std::chrono::steady_clock::now() + seconds(time));
	}

	void notify_one()
	{
		check(marklock_notify(&word));
	}

	void notify_all()
	{
		check(marklock_notify_all(&word));
	}

	native_handle_type native_handle() noexcept
	{
		return &word;
	}

private:
	/* No duration overflows it, not even max(). */
	using seconds = std::chrono::duration<long double>;

	[[noreturn, gnu::noinline]] static void fail(int err)
	{
		throw std::system_error(err, std::generic_category(), marklock_error());
	}

	static void check(int err)
	{
		if (MARKLOCK_UNLIKELY(err))
			fail(err);
	}

	/* The caller's guard will unlock, unless the exception is caught within its scope. */
	static void waited(int err)
	{
		if (err == EOWNERDEAD)
			marklock_keep_repairable();
		check(err);
	}

	template <bool shared> [[gnu::cold, gnu::noinline]] bool refused(int err)
	{
		if (err == EBUSY || err == ETIMEDOUT)
			return true;
		if (err == EOWNERDEAD) {
			marklock_keep_repairable();
			if constexpr (shared)
				unlock_shared();
			else
				unlock();
		}
		fail(err);
	}

	/* Inlined, so that success costs no call. */
	template <bool shared = false> __attribute__((always_inline)) bool entered(int err)
	{
		return MARKLOCK_LIKELY(!err) || !refused<shared>(err);
	}

	template <class Clock, class Duration>
	static seconds time_until(const std::chrono::time_point<Clock, Duration> &when)
	{
		return seconds(when.time_since_epoch()) - seconds(Clock::now().time_since_epoch());
	}

	/* On Linux, steady_clock is CLOCK_MONOTONIC. A year ahead fits in any time_t. */
	static timespec deadline_after(seconds time)
	{
		using namespace std::chrono;
		const seconds bounded = std::clamp(time, seconds(0), seconds(hours(24 * 365)));
		const nanoseconds at = steady_clock::now().time_since_epoch() +
				       ceil<nanoseconds>(bounded);

		return { static_cast<time_t>(at.count() / std::nano::den),
			 static_cast<long>(at.count() % std::nano::den) };
	}

	/* Only @when's own clock can say that it has come. */
	template <class Call, class When> int call_until(Call call, const When &when)
	{
		for (;;) {
			const timespec deadline = deadline_after(time_until(when));
			int err = call(&word, &deadline);

			if (err != ETIMEDOUT || time_until(when) <= seconds(0))
				return err;
		}
	}

	marklock_t word{};
};

#endif /* MARKLOCK_HPP */
