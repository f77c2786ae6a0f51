// SPDX-License-Identifier: GPL-2.0
/* /proc/marklock/deadlocks has every cycle, and nothing else. */
#include <kselftest_harness.h>

#include "kmod/proc.h"

#define RING 3

FIXTURE(ring)
{
	marklock_region_t *region;
	marklock_t *locks[RING + 1]; /* the last is outside the ring */
	struct actor *actors[RING + 1];
};

FIXTURE_VARIANT(ring)
{
	bool shared;
	enum marklock_state state;
};

#define VARIANT(name, ...)              \
	FIXTURE_VARIANT_ADD(ring, name) \
	{                               \
		__VA_ARGS__             \
	}

VARIANT(processes_biased, true, MARKLOCK_BIASED);
VARIANT(processes_thin, true, MARKLOCK_THIN);
VARIANT(threads_biased, false, MARKLOCK_BIASED);
VARIANT(threads_inflated, false, MARKLOCK_INFLATED);

static void linger(int number __attribute__((unused)))
{
	pause();
}

/* Each actor holds its own lock, and all but the ring's last are entering the next one's. */
FIXTURE_SETUP(ring)
{
	marklock_t *locks;

	AWAIT(module_is_idle());
	ASSERT_TRUE(signal(SIGWINCH, linger) != SIG_ERR);
	self->region = arena_open(variant->shared, (RING + 1) * sizeof(*locks), &locks);
	for (int i = 0; i <= RING; i++) {
		self->locks[i] = &locks[i];
		prepare(&locks[i], variant->state);
		self->actors[i] = actor_start(self->region,
					      variant->shared ? ACTOR_PROCESS : ACTOR_THREAD);
		ASSERT_EQ(0, actor_call(self->actors[i], marklock_enter, &locks[i]));
		ASSERT_EQ(variant->state, info_of(&locks[i]).state);
	}
	for (int i = 0; i < RING - 1; i++)
		block(self->actors[i], marklock_enter, &locks[i + 1]);
	ASSERT_STREQ("", read_whole(DEADLOCKS));
}

FIXTURE_TEARDOWN(ring)
{
}

static bool is_behind(pid_t tid, pid_t holder)
{
	const char *text = read_whole(DEADLOCKS);
	char *lines = strdupa(text), *line, pattern[128];

	snprintf(pattern, sizeof(pattern), "  thread pid=* tid=%d comm=* holder_tid=%d", tid,
		 holder);
	while ((line = strsep(&lines, "\n"))) {
		if (!fnmatch(pattern, line, 0))
			return true;
	}
	return false;
}

TEST_F(ring, cycle_without_those_stuck_behind_it)
{
	pid_t tid = actor_tid(self->actors[1]);

	block(self->actors[RING - 1], marklock_enter, self->locks[0]);
	block(self->actors[RING], marklock_enter, self->locks[1]);

	AWAIT(module_stat("monitors") == RING);
	ASSERT_TRUE(reads(DEADLOCKS, "deadlock threads=3\n*"));

	/* A signal handler takes a thread out of the module, and not out of the deadlock. */
	ASSERT_EQ(0, syscall(SYS_tgkill, variant->shared ? tid : getpid(), tid, SIGWINCH));
	AWAIT(module_stat("monitors") == RING - 1);
	ASSERT_TRUE(reads(DEADLOCKS, "deadlock threads=3\n*"));
	ASSERT_EQ(RING + 1, count_in(read_whole(DEADLOCKS), "\n"));
	for (int i = 0; i < RING; i++)
		EXPECT_TRUE(is_behind(actor_tid(self->actors[i]),
				      actor_tid(self->actors[(i + 1) % RING])));
}

TEST_F(ring, waiter_closes_no_cycle)
{
	marklock_t *lock = self->locks[RING];

	/* The last of the ring waits on a lock, whose next holder then queues behind the ring. */
	ASSERT_EQ(0, actor_call(self->actors[RING], marklock_exit, lock));
	ASSERT_EQ(0, actor_call(self->actors[RING - 1], marklock_enter, lock));
	block(self->actors[RING - 1], marklock_wait, lock);
	ASSERT_EQ(0, actor_call(self->actors[RING], marklock_enter, lock));
	block(self->actors[RING], marklock_enter, self->locks[0]);
	EXPECT_STREQ("", read_whole(DEADLOCKS));
}

TEST_F(ring, notified_waiter_closes_one)
{
	struct actor *waiter = self->actors[RING - 1], *notifier = self->actors[RING];
	marklock_t *lock = self->locks[RING];

	ASSERT_EQ(0, actor_call(notifier, marklock_exit, lock));
	ASSERT_EQ(0, actor_call(waiter, marklock_enter, lock));
	block(waiter, marklock_wait, lock);
	ASSERT_EQ(0, actor_call(notifier, marklock_enter, lock));
	ASSERT_EQ(0, actor_call(notifier, marklock_notify, lock));
	block(notifier, marklock_enter, self->locks[0]);
	EXPECT_TRUE(reads(DEADLOCKS, "deadlock threads=4\n*"));
	EXPECT_TRUE(is_behind(actor_tid(waiter), actor_tid(notifier)));
}

static int enter_within(marklock_t *lock, long ms)
{
	struct timespec deadline = after_ms(CLOCK_MONOTONIC, ms);

	return marklock_enter_until(lock, &deadline);
}

static int enter_briefly(marklock_t *lock)
{
	return enter_within(lock, 200);
}

static int enter_within_an_hour(marklock_t *lock)
{
	return enter_within(lock, 3600000);
}

TEST_F(ring, only_a_distant_deadline_is_a_deadlock)
{
	actor_begin(self->actors[RING - 1], enter_briefly, self->locks[0]);
	do {
		ASSERT_STREQ("", read_whole(DEADLOCKS));
	} while (actor_status(self->actors[RING - 1]) != ETIMEDOUT);
	ASSERT_STREQ("", read_whole(DEADLOCKS));

	block(self->actors[RING - 1], enter_within_an_hour, self->locks[0]);
	EXPECT_TRUE(reads(DEADLOCKS, "deadlock threads=3\n*"));
}

struct pair {
	marklock_t *first, *second;
};

static pid_t start_pair(struct pair pair, atomic_int *holding, int count)
{
	pid_t child = fork_child();

	if (child)
		return child;
	require(!marklock_enter(pair.first));
	++*holding;
	AWAIT(*holding == count);
	_exit(marklock_enter(pair.second));
}

TEST(two_cycles_across_regions_survive_a_stop_and_end_with_a_death)
{
	atomic_int *holding = shared_memory(sizeof(*holding));
	marklock_t *a, *b;
	pid_t pids[4];

	AWAIT(module_is_idle());
	arena_open(true, 2 * sizeof(*a), &a);
	arena_open(true, 2 * sizeof(*b), &b);
	for (size_t i = 0; i < 2; i++) {
		pids[2 * i] = start_pair((struct pair){ &a[i], &b[i] }, holding, 4);
		pids[2 * i + 1] = start_pair((struct pair){ &b[i], &a[i] }, holding, 4);
	}
	AWAIT(count_in(read_whole(DEADLOCKS), "deadlock threads=2\n") == 2);

	kill(pids[0], SIGSTOP);
	AWAIT(reads(DEADLOCKS, "* state=stopped *"));
	for (int i = 0; i < 4; i++)
		EXPECT_TRUE(is_behind(pids[i], pids[i ^ 1]));

	kill(pids[2], SIGKILL);
	EXPECT_EQ(EOWNERDEAD, child_status(pids[3]));
	EXPECT_EQ(1, count_in(read_whole(DEADLOCKS), "deadlock "));
}

#define LOCKS 4

struct churn {
	marklock_t locks[LOCKS];
	marklock_t gate;
	atomic_bool stop;
};

static void *churn_locks(void *arg)
{
	struct churn *churn = arg;
	uint64_t random = (uint64_t)gettid();

	while (!churn->stop) {
		uint32_t first = next_random(&random) % LOCKS,
			 second = next_random(&random) % LOCKS;

		require(!marklock_enter(&churn->locks[first]));
		sched_yield();
		/* Only one thread at a time may block while it holds, so no cycle can form. */
		if (!marklock_try_enter(&churn->gate)) {
			require(!marklock_enter(&churn->locks[second]));
			require(!marklock_exit(&churn->locks[second]));
			require(!marklock_exit(&churn->gate));
		}
		usleep(1);
		require(!marklock_exit(&churn->locks[first]));
	}
	return NULL;
}

TEST(locks_taken_in_every_order_in_turn_make_no_cycle)
{
	static struct churn churn;
	pthread_t threads[6];
	long parks;

	AWAIT(module_is_idle());
	parks = module_stat("parks");
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		ASSERT_EQ(0, pthread_create(&threads[i], NULL, churn_locks, &churn));
	for (int reads = 0; reads < 1000 || module_stat("parks") < parks + 1000; reads++)
		ASSERT_STREQ("", read_whole(DEADLOCKS));
	churn.stop = true;
	for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
		pthread_join(threads[i], NULL);
}

TEST_HARNESS_MAIN
