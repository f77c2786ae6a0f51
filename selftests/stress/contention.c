// SPDX-License-Identifier: GPL-2.0
/* Threads and processes at full speed, with counts that must come out exact. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "kselftest_harness.h"
#include "support/region_bias.h"
#include "support/support.h"

#define CELLS	  2048
#define CAPACITY  4
#define HANDOVERS 20

/* glibc leaves this field without its documented name. */
#ifndef sigev_notify_thread_id
#define sigev_notify_thread_id _sigev_un._tid
#endif

struct cell {
	marklock_t lock;
	volatile uint64_t count;
};

struct board {
	struct cell cells[CELLS];
	unsigned int workers;
	unsigned int rounds;
	atomic_ullong expected;
	atomic_uint arrived;
	atomic_bool stop;
	uint64_t produced, consumed, sum;
	unsigned int last_holder, handovers;
	unsigned int wakeups, timeouts, notifies, sure_hits;
};

FIXTURE(contention)
{
	marklock_region_t *region;
	struct board *board;
};

FIXTURE_VARIANT(contention)
{
	bool shared;
	bool processes;
	const char *spin;
};

FIXTURE_VARIANT_ADD(contention, private){ false, false, "on" };
FIXTURE_VARIANT_ADD(contention, private_no_spin){ false, false, "off" };
FIXTURE_VARIANT_ADD(contention, region_threads){ true, false, "on" };
FIXTURE_VARIANT_ADD(contention, region_processes){ true, true, "on" };
FIXTURE_VARIANT_ADD(contention, region_processes_no_spin){ true, true, "off" };

FIXTURE_SETUP(contention)
{
	ASSERT_EQ(0, marklock_set("spin", variant->spin));
	self->region = arena_open(variant->shared, sizeof(*self->board), &self->board);
}

FIXTURE_TEARDOWN(contention)
{
	/* Nobody is left holding or queued. */
	if (self->region)
		EXPECT_EQ(0, marklock_region_close(self->region));
}

static void run(struct board *board, bool processes, unsigned int workers, unsigned int rounds,
		void (*fn)(void *, unsigned int))
{
	board->workers = workers;
	board->rounds = rounds;
	run_together(workers, processes, fn, board);
}

static uint64_t total(const struct board *board)
{
	uint64_t sum = 0;

	for (int i = 0; i < CELLS; i++)
		sum += board->cells[i].count;
	return sum;
}

/* A worker's rounds can fit in one time slice, so all go on until the lock has changed hands. */
static void count_up(void *arg, unsigned int index)
{
	struct board *board = arg;
	bool met_others = false;
	uint64_t rounds;

	for (rounds = 0; rounds < board->rounds || !met_others; rounds++) {
		MARKLOCK_SYNCHRONIZED(&board->cells->lock);
		board->cells->count++;
		board->handovers += board->last_holder != index;
		board->last_holder = index;
		met_others = board->handovers >= board->workers + HANDOVERS;
	}
	board->expected += rounds;
}

TEST_F(contention, counts_exactly)
{
	run(self->board, variant->processes, 2, 500000, count_up);
	EXPECT_EQ(atomic_load(&self->board->expected), total(self->board));
	self->board->handovers = 0;
	run(self->board, variant->processes, 16, 50000, count_up);
	EXPECT_EQ(atomic_load(&self->board->expected), total(self->board));
	EXPECT_GE(total(self->board), 1800000);
	EXPECT_GT(stats_of(self->region).inflations, 0);
}

static int enter_somehow(marklock_t *lock, uint32_t choice)
{
	struct timespec deadline;

	if (choice % 4 == 0)
		return marklock_try_enter(lock);
	if (choice % 4 > 1)
		return marklock_enter(lock);
	deadline = after_ms(CLOCK_MONOTONIC, choice / 4 % 2);
	return marklock_enter_until(lock, &deadline);
}

static __thread volatile sig_atomic_t alarmed;

static void on_alarm(int number __attribute__((unused)))
{
	alarmed = true;
}

/* The process's own timer would signal its first thread, which is no worker. */
static timer_t alarm_this_thread_often(void)
{
	const struct itimerspec often = { { 0, 2000000 }, { 0, 2000000 } };
	struct sigevent event = { .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM };
	timer_t timer;

	event.sigev_notify_thread_id = gettid();
	require(!sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_alarm }, NULL));
	require(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	require(!timer_settime(timer, 0, &often, NULL));
	return timer;
}

static void mix(void *arg, unsigned int index)
{
	timer_t timer = alarm_this_thread_often();
	struct board *board = arg;
	uint64_t seed = index + 1, entered = 0;

	for (unsigned int i = 0; i < board->rounds || !alarmed; i++) {
		struct cell *cell = &board->cells[next_random(&seed) % 3];
		uint32_t choice = next_random(&seed) % 256;
		int err = enter_somehow(&cell->lock, next_random(&seed));
		uint64_t count = cell->count;
		uint32_t hash;

		if (err) {
			require(err == EBUSY || err == ETIMEDOUT);
			require(!marklock_hash(&cell->lock, &hash));
			marklock_deflate(&cell->lock);
			continue;
		}
		if (choice == 0)
			sched_yield();
		else if (choice < 32)
			require(!touch(&cell->lock));
		else if (choice < 48)
			require(!marklock_notify(&cell->lock));
		cell->count = count + 1;
		entered++;

		if (choice == 255) {
			err = marklock_wait_until(&cell->lock, &(struct timespec){ 0 });
			require(!err || err == ETIMEDOUT);
		}
		require(!marklock_exit(&cell->lock));
	}
	board->expected += entered;
	require(!timer_delete(timer));
}

TEST_F(contention, counts_exactly_through_every_call_and_signals)
{
	run(self->board, variant->processes, 6, 30000, mix);
	EXPECT_EQ(atomic_load(&self->board->expected), total(self->board));
	EXPECT_GT(total(self->board), 6 * 30000 / 3);
}

FIXTURE(biases)
{
	marklock_region_t *region;
	struct board *board;
};

FIXTURE_VARIANT(biases)
{
	bool shared;
	bool processes;
	const char *spin;
};

FIXTURE_VARIANT_ADD(biases, private){ false, false, "on" };
FIXTURE_VARIANT_ADD(biases, private_no_spin){ false, false, "off" };
FIXTURE_VARIANT_ADD(biases, in_a_region){ true, false, "on" };
FIXTURE_VARIANT_ADD(biases, between_processes){ true, true, "on" };
FIXTURE_VARIANT_ADD(biases, between_processes_no_spin){ true, true, "off" };

FIXTURE_SETUP(biases)
{
	ASSERT_EQ(0, marklock_set("spin", variant->spin));
	self->region = arena_open(variant->shared, sizeof(*self->board), &self->board);
}

FIXTURE_TEARDOWN(biases)
{
	if (self->region)
		EXPECT_EQ(0, marklock_region_close(self->region));
}

/* Both run through the cells in step, so that each bias is taken while its owner is using it. */
static void race_for_bias(void *arg, unsigned int index)
{
	struct board *board = arg;
	uint64_t seed = index + 1;

	for (unsigned int i = 0; i < CELLS; i++) {
		struct cell *cell = &board->cells[i];
		uint32_t hash;

		if (index == i % 2)
			require(!touch(&cell->lock));
		board->arrived++;
		for (unsigned int n = 0; board->arrived < 2 * (i + 1); n++) {
			if (n > 2000)
				sched_yield();
		}

		if (next_random(&seed) % 8 == 0)
			require(!marklock_hash(&cell->lock, &hash));
		for (unsigned int round = 0; round < board->rounds; round++) {
			MARKLOCK_SYNCHRONIZED(&cell->lock);
			cell->count++;
		}
	}
}

static void init_cells(marklock_region_t *region, struct board *board)
{
	marklock_class_t *class;

	require(!marklock_class_open(region, "cell", &class));
	for (int i = 0; i < CELLS; i++)
		require(!marklock_init(&board->cells[i].lock, class));
}

TEST_F(biases, revokes_a_bias_in_use)
{
	ASSERT_EQ(0, marklock_set("rebias_threshold", "1000000"));
	ASSERT_EQ(0, marklock_set("revoke_threshold", "2000000"));
	run(self->board, variant->processes, 2, 400, race_for_bias);
	EXPECT_EQ(2 * 400 * CELLS, total(self->board));
	EXPECT_GE(stats_of(self->region).revocations, CELLS);
}

TEST_F(biases, rebiases_while_the_epoch_wraps)
{
	ASSERT_EQ(0, marklock_set("rebias_threshold", "1"));
	ASSERT_EQ(0, marklock_set("decay", "0"));
	init_cells(self->region, self->board);
	run(self->board, variant->processes, 2, 100, race_for_bias);
	EXPECT_EQ(2 * 100 * CELLS, total(self->board));
	EXPECT_GT(stats_of(self->region).bulk_rebiases, 4);
}

static void await_refusal(marklock_t *lock)
{
	int err;

	do {
		usleep(10);
		err = marklock_try_enter(lock) ?: marklock_exit(lock);
	} while (!err);
	require(err == EBUSY);
}

/* The lock is never free for long, and its holders never pause. */
static void hog(void *arg, unsigned int index)
{
	struct board *board = arg;

	board->arrived++;
	AWAIT(board->arrived == board->workers);
	for (unsigned int i = 0; index ? !board->stop : i < board->rounds; i++) {
		if (!index)
			await_refusal(&board->cells->lock);
		MARKLOCK_SYNCHRONIZED(&board->cells->lock);
		for (int n = 0; index && n < 2000; n++)
			board->cells[1].count++;
		board->cells->count += !index;
	}
	board->stop = true;
}

TEST_F(contention, passes_nobody_over_for_ever)
{
	run(self->board, variant->processes, 4, 100, hog);
	EXPECT_EQ(100, self->board->cells->count);
}

static void take_turns(void *arg, unsigned int index)
{
	struct board *board = arg;
	struct cell *cell = board->cells;

	for (unsigned int i = 0; i < board->rounds; i++) {
		MARKLOCK_SYNCHRONIZED(&cell->lock);

		/* Not a loop: a spurious wake-up fails the test. */
		if (cell->count % 2 != index)
			require(!marklock_wait(&cell->lock));
		require(cell->count % 2 == index);
		cell->count++;
		require(!marklock_notify(&cell->lock));
	}
}

TEST_F(contention, ping_pong_loses_no_wake_up)
{
	run(self->board, variant->processes, 2, 3000, take_turns);
	EXPECT_EQ(6000, total(self->board));
}

static void produce_or_consume(void *arg, unsigned int index)
{
	struct board *board = arg;
	marklock_t *lock = &board->cells->lock;

	for (unsigned int i = 0; i < board->rounds; i++) {
		MARKLOCK_SYNCHRONIZED(lock);

		while (board->produced - board->consumed == (index % 2 ? 0 : CAPACITY))
			require(!marklock_wait(lock));
		if (index % 2)
			board->sum += board->cells[1 + board->consumed++ % CAPACITY].count;
		else
			board->cells[1 + board->produced++ % CAPACITY].count = i + 1;
		require(!marklock_notify_all(lock));
	}
}

TEST_F(contention, bounded_queue_delivers_everything)
{
	run(self->board, variant->processes, 8, 1000, produce_or_consume);
	EXPECT_EQ(4 * 1000 * 1001 / 2, self->board->sum);
}

/* A notify that finds a waiter must end exactly one wait with 0, even as that wait times out. */
static void notify_against_timeout(void *arg, unsigned int index)
{
	struct board *board = arg;
	marklock_t *lock = &board->cells->lock;
	uint64_t seed = index + 1;
	bool saw_both_ends = false;

	for (unsigned int i = 0;
	     index ? i < board->rounds || !saw_both_ends : board->arrived < board->workers - 1;
	     i++) {
		uint64_t until = now_ns() + next_random(&seed) % 100000;
		struct timespec deadline = { (time_t)(until / 1000000000),
					     (long)(until % 1000000000) };
		MARKLOCK_SYNCHRONIZED(lock);

		if (index) {
			int err = marklock_wait_until(lock, &deadline);

			require(!err || err == ETIMEDOUT);
			board->wakeups += !err;
			board->timeouts += !!err;
			saw_both_ends = board->wakeups && board->timeouts;
		} else {
			/* Waiters only leave while the lock is held, so these bound the notifies that hit. */
			board->notifies += info_of(lock).waiters > 0;
			require(!marklock_notify(lock));
			board->sure_hits += info_of(lock).waiters > 0;
		}
	}
	board->arrived++;
}

TEST_F(contention, a_notify_ends_one_timed_wait)
{
	run(self->board, variant->processes, 4, 500, notify_against_timeout);
	EXPECT_LE(self->board->wakeups, self->board->notifies);
	EXPECT_GE(self->board->wakeups, self->board->sure_hits);
}

struct object {
	marklock_t lock;
	unsigned int users;
};

static struct object *objects[2000];

static void drop_references(void *arg, unsigned int index)
{
	atomic_uint *arrived = arg;

	for (unsigned int i = 0; i < ARRAY_SIZE(objects); i++) {
		struct object *object = objects[i];
		bool last;

		++*arrived;
		AWAIT(*arrived >= 2 * (i + 1));
		require(!marklock_enter(&object->lock));
		if ((i + index) % 8 == 0)
			sched_yield();
		last = !--object->users;
		require(!marklock_exit(&object->lock));
		if (last)
			require(!munmap(object, sizeof(*object)));
	}
}

TEST(the_last_user_unmaps_it_at_once)
{
	atomic_uint arrived = 0;

	ASSERT_EQ(0, marklock_set("revoke_threshold", "1000000"));
	for (unsigned int i = 0; i < ARRAY_SIZE(objects); i++) {
		arena_open(false, sizeof(*objects[i]), &objects[i]);
		objects[i]->users = 2;
		prepare(&objects[i]->lock, MARKLOCK_BIASED + i % 4);
	}
	run_together(2, false, drop_references, &arrived);
	EXPECT_GT(stats_of(NULL).revocations, 0);
	EXPECT_EQ(-1, msync(objects[ARRAY_SIZE(objects) - 1], 1, MS_ASYNC));
}

TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN("in_a_region", "between_processes",
				      "between_processes_no_spin")
