// SPDX-License-Identifier: GPL-2.0
/* The barriers of the locking protocol. README.md says how to read these tests. */
#include "litmus/trace/atomics.h"

#include <kselftest_harness.h>

#include "api/lock.h"
#include "backend/backend.h"
#include "contend/park.h"
#include "domain/readers.h"
#include "queue/queue.h"
#include "state/bias.h"
#include "support/actor.h"
#include "support/support.h"

static marklock_t lock;
static int data;
static struct actor *other;

static struct ml_backend traced_backend;
static bool barrier_fails;

static bool traced_barrier(struct ml_member *me, u64 identity)
{
	if (barrier_fails)
		return false;
	trace_event(NULL, TRACE_HANDSHAKE, __ATOMIC_SEQ_CST);
	return ml_futex_backend.barrier(me, identity);
}

static struct marklock_slot *slot_of(const struct actor *actor)
{
	return ml_slot(&ml_private, actor_identity(actor));
}

static struct marklock_record *record_in(struct marklock_slot *slot)
{
	return &slot->records[marklock_record_index((uintptr_t)&lock)];
}

FIXTURE(litmus)
{
	struct marklock_slot *mine, *theirs;
	struct marklock_record *record, *their_record;
	u64 *prototype, *bias; /* of the lock's class */
};

FIXTURE_SETUP(litmus)
{
	marklock_class_t *class;
	marklock_t first = { 0 };

	require(!setenv("MARKLOCK_BACKEND", "futex", true));
	require(!touch(&first) && !marklock_class_open(NULL, "litmus", &class));
	require(!marklock_init(&lock, class));
	traced_backend = ml_futex_backend;
	traced_backend.barrier = traced_barrier;
	ml_private.backend = &traced_backend;

	other = actor_start(NULL, ACTOR_THREAD);
	self->mine = own_slot();
	self->theirs = slot_of(other);
	self->record = record_in(self->mine);
	self->their_record = record_in(self->theirs);
	self->prototype = ml_prototype_at(&ml_private, marklock_word_class(lock.word));
	self->bias = &self->mine->biases[marklock_word_class(lock.word) % MARKLOCK_BIASES];
}

FIXTURE_TEARDOWN(litmus)
{
}

static int increment(void)
{
	int err = marklock_enter(&lock);

	store_relaxed(&data, load_relaxed(&data) + 1);
	return err ?: marklock_exit(&lock);
}

/* The first enter takes the bias, and the second has the slot remember it. */
static void bias_to_caller(void)
{
	for (int i = 0; i < 2; i++)
		require(!touch(&lock));
}

static int bias_to(struct actor *actor)
{
	lock.word = 0;
	return actor_call(actor, touch, &lock);
}

/* As if the thread that began a bulk rebias had stopped right there. */
static void begin_rebias(u64 *prototype)
{
	*prototype = ((*prototype >> 32) + 1) << 32 | MARKLOCK_PROTO_REBIASING;
}

static bool finish_rebias(const u64 *prototype)
{
	ml_class_await(ml_view()->member, marklock_word_class(lock.word), *prototype);
	return ml_prototype_open(*prototype);
}

TEST_F(litmus, a_thin_hold_passes_its_data_on)
{
	prepare(&lock, MARKLOCK_THIN);
	TRACE(!increment());
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), LOAD(data)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(data), STORE(lock)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(self->record->key), STORE(lock)));
}

TEST_F(litmus, an_inflated_hold_passes_its_data_on)
{
	prepare(&lock, MARKLOCK_INFLATED);
	TRACE(!increment());
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), LOAD(data)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(data), STORE(lock)));
}

TEST_F(litmus, a_biased_hold_passes_its_data_on)
{
	bias_to_caller();
	TRACE(!increment());
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), LOAD(data)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(data), STORE(self->record->key)));

	ASSERT_EQ(0, bias_to(other));
	TRACE(!increment());
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(self->their_record->key), LOAD(data)));
}

TEST_F(litmus, an_owner_sees_the_revocation_or_its_record_shows)
{
	bias_to_caller();
	TRACE(!marklock_enter(&lock));
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(self->record->key), LOAD(lock)));
	ASSERT_EQ(0, marklock_exit(&lock));

	ASSERT_EQ(0, bias_to(other));
	TRACE(!marklock_enter(&lock));
	EXPECT_EQ(HANDSHAKE, order_to_last(STORE(lock), LOAD(self->their_record->key)));
}

TEST_F(litmus, an_owner_sees_the_bulk_change_or_its_record_shows)
{
	bias_to_caller();
	TRACE(!increment());
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(self->record->key), LOAD(*self->bias)));

	begin_rebias(self->prototype);
	TRACE(finish_rebias(self->prototype));
	EXPECT_EQ(HANDSHAKE, order_to_next(STORE(*self->bias), STORE(*self->prototype)));
}

TEST_F(litmus, a_slot_remembers_no_bias_of_a_changing_class)
{
	ASSERT_EQ(0, touch(&lock));
	TRACE(!marklock_enter(&lock));
	EXPECT_LE(FULL, order_to_next(STORE(*self->bias), LOAD(*self->prototype)));

	/* A thread that finishes another's change has only read the prototype. */
	begin_rebias(self->prototype);
	TRACE(finish_rebias(self->prototype));
	EXPECT_LE(FULL, order_to_next(LOAD(*self->prototype), LOAD(*self->bias)));
}

TEST_F(litmus, a_taker_sees_the_bulk_change_or_is_waited_for)
{
	ASSERT_EQ(0, actor_call(other, touch, &lock));
	begin_rebias(self->prototype);
	TRACE(finish_rebias(self->prototype));
	EXPECT_EQ(HANDSHAKE, order_to_next(LOAD(*self->prototype), LOAD(self->theirs->rebiasing)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(self->theirs->rebiasing), STORE(*self->prototype)));

	TRACE(!marklock_enter(&lock));
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(self->mine->rebiasing), LOAD(*self->prototype)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(lock), STORE(self->mine->rebiasing)));
}

TEST_F(litmus, a_thread_sees_its_settler_or_the_settler_sees_the_word_unlocked)
{
	const struct ml_member *me = ml_view()->member;

	ASSERT_EQ(0, bias_to(other));
	TRACE(!touch(&lock));
	EXPECT_LE(FULL, order_to_next(STORE(self->theirs->settlers), STORE(self->mine->settling)));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(lock), STORE(self->theirs->settlers)));

	TRACE(ml_lease_take(me, &lock, self->record, load_acquire(&lock.word)));
	EXPECT_LE(FULL, order_to_next(LOAD(lock), LOAD(self->mine->settlers)));
}

static int read_data(void)
{
	return marklock_enter_shared(&lock) ?: load_relaxed(&data) + marklock_exit_shared(&lock);
}

TEST_F(litmus, a_listed_reader_sees_the_word_close_or_its_record_shows)
{
	ASSERT_EQ(0, read_data() ?: read_data());
	TRACE(!read_data());
	EXPECT_LE(FULL, order_to_last(STORE(self->record->key), LOAD(lock)));
	EXPECT_LE(FULL, order_to_next(STORE(self->record->key), LOAD(self->mine->unlisting)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), LOAD(data)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(data), STORE(self->record->key)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(self->mine->unlisting),
					 LOAD(*ml_listing(&ml_private, self->mine->number,
							  (uintptr_t)&lock))));
}

TEST_F(litmus, so_does_a_reader_with_no_fence)
{
	ASSERT_EQ(0, read_for_long(&lock));
	TRACE(!read_data());
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(self->record->key), LOAD(lock)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), LOAD(data)));

	TRACE(!increment());
	EXPECT_EQ(HANDSHAKE, order_to_last(STORE(lock), LOAD(self->their_record->key)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(self->their_record->key), STORE(data)));
}

static int enter_in_vain(void)
{
	/* On a loaded machine the time can run out before the caller has queued. */
	for (long ms = 5;; ms *= 2) {
		u64 ticket = own_slot()->ticket;
		struct timespec soon = after_ms(CLOCK_MONOTONIC, ms);
		int err;

		trace_begin();
		err = marklock_enter_until(&lock, &soon);
		trace_end();
		if (err != ETIMEDOUT || own_slot()->ticket != ticket)
			return err;
	}
}

TEST_F(litmus, a_holder_sees_the_exit_request_or_its_release_shows)
{
	u16 *request = &self->record->in_slot.exit_request;
	u16 *their_request = &self->their_record->in_slot.exit_request;

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(&lock));
	TRACE(!marklock_exit(&lock));
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(lock), LOAD(*request)));

	ASSERT_EQ(0, marklock_enter(&lock));
	TRACE(!marklock_slow_exit(&lock));
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(lock), LOAD(*request)));

	ASSERT_EQ(0, actor_call(other, marklock_enter, &lock));
	ASSERT_EQ(ETIMEDOUT, enter_in_vain());
	EXPECT_EQ(HANDSHAKE, order_to_last(STORE(*their_request), LOAD(lock)));
	/* A handshake leaves out a thread that it finds gone. */
	EXPECT_LE(FULL, order_to_next(STORE(*their_request), LOAD(self->theirs->life)));
}

TEST_F(litmus, so_does_a_reader_for_which_a_writer_sleeps)
{
	ASSERT_EQ(0, actor_call(other, marklock_enter_shared, &lock));
	ASSERT_EQ(ETIMEDOUT, enter_in_vain());
	EXPECT_EQ(HANDSHAKE, order_to_last(STORE(self->their_record->in_slot.exit_request),
					   LOAD(self->their_record->key)));
}

TEST_F(litmus, so_does_one_that_leaves_a_bias_by_the_general_path)
{
	bias_to_caller();
	ASSERT_EQ(0, marklock_enter(&lock));
	TRACE(!ml_exit(&lock));
	EXPECT_LE(BY_COMPILER, order_to_next(STORE(self->record->key),
					     LOAD(self->record->in_slot.exit_request)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(lock), STORE(self->record->key)));
}

/* The other thread's barrier is then an interrupt, some time after the quick way has failed. */
TEST_F(litmus, a_slow_handshake_comes_before_the_callers_loads)
{
	struct ml_member *me = ml_view()->member;

	barrier_fails = true;
	TRACE((ml_handshake(me, 0), !load_relaxed(&data)));
	EXPECT_LE(FULL, order_to_next(LOAD(ml_private.has_barrier), LOAD(data)));
}

static void exit_without_the_request(void)
{
	record_in(slot_of(other))->in_slot.exit_request = 0;
	require(!actor_call(other, marklock_exit, &lock));
}

TEST_F(litmus, a_contender_looks_for_a_release_that_missed_its_request)
{
	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, actor_call(other, marklock_enter, &lock));
	trace_interleave(STORE(self->their_record->in_slot.exit_request), exit_without_the_request);
	TRACE(!marklock_enter(&lock));
	EXPECT_EQ(0, stats_of(NULL).parks);
}

/* The inline exit from after its first look, as when the request comes only then. */
static bool exit_past_the_request(struct marklock_record *record)
{
	bool released = marklock_release_thin(&lock, record, MARKLOCK_KIND_PLAIN);

	marklock_clear_record(&lock, record, 0);
	return released;
}

TEST_F(litmus, a_sleeper_sees_the_release_or_the_releaser_sees_it)
{
	const struct marklock_bucket *bucket = ml_bucket(&ml_private, (uintptr_t)&lock);

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(&lock));
	ASSERT_EQ(ENTERING, actor_call(other, marklock_enter, &lock));
	AWAIT(in_kernel_sleep(actor_tid(other)));
	TRACE(exit_past_the_request(self->record));
	EXPECT_LE(FULL, order_to_next(STORE(lock), LOAD(bucket->cells[0]))); /* (R) */
	EXPECT_LE(FULL, order_to_next(STORE(lock), LOAD(bucket->sleepers[MARKLOCK_QUEUE_ENTRY])));

	ASSERT_EQ(0, actor_result(other));
	ASSERT_EQ(ETIMEDOUT, enter_in_vain());
	EXPECT_LE(FULL, order_to_next(STORE(self->mine->state), LOAD(lock))); /* (Q) */
}

TEST_F(litmus, a_waker_finds_a_sleeper_registered_or_counted)
{
	const struct marklock_bucket *bucket = ml_bucket(&ml_private, (uintptr_t)&lock);
	struct access count = LOAD(bucket->sleepers[MARKLOCK_QUEUE_ENTRY]);

	prepare(&lock, MARKLOCK_THIN);
	TRACE_CALLS(ml_wake(ml_view()->member, (uintptr_t)&lock, ML_IN_ANY_CASE));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(bucket->strays), ANY_LOAD));
	EXPECT_LE(ONE_WAY,
		  order_to_next(LOAD(bucket->cells[ARRAY_SIZE(bucket->cells) - 1]), count));

	ml_register(&ml_private, self->mine, (uintptr_t)&lock);
	TRACE_CALLS(store_relaxed(&data, 1), ml_unregister(&ml_private, self->mine));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(data), STORE(bucket->cells[0])));

	/* Whoever clears up after a death lowers the count for a registration that it finds. */
	TRACE_CALLS(ml_register_stray(&ml_private, self->mine, (uintptr_t)&lock));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(bucket->strays), STORE(self->mine->registration)));
	TRACE_CALLS(ml_unregister(&ml_private, self->mine));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(self->mine->registration), STORE(bucket->strays)));
}

TEST_F(litmus, a_sleeper_sees_the_domains_flag_or_is_seen)
{
	TRACE((ml_domain_flag(&ml_private, 0), !load_relaxed(&data)));
	EXPECT_LE(FULL, order_to_next(STORE(ml_private.header->backend_flags), LOAD(data)));
}

TEST_F(litmus, a_watcher_that_leaves_finds_the_sleepers_that_it_counts)
{
	ml_watch_begin(ml_view()->member, false);
	TRACE((ml_watch_end(ml_self), !load_relaxed(&data)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(ml_sleepers_watched), LOAD(data)));
}

static void answer(void)
{
	slot_of(other)->answered++;
}

TEST_F(litmus, a_holder_that_comes_back_answers_before_it_is_accused)
{
	u16 *request = &self->record->in_slot.exit_request;
	u16 *their_request = &self->their_record->in_slot.exit_request;

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, marklock_enter(&lock));
	*request = MARKLOCK_REQUEST_WAKE;
	TRACE(exit_past_the_request(self->record));
	EXPECT_LE(ONE_WAY, order_to_next(STORE(*request), STORE(self->mine->answered)));

	/* The word names a live thread that has no record of it. */
	lock.low = ml_hold(ml_id(actor_identity(other)), MARKLOCK_MODE_PLAIN);
	TRACE(marklock_try_enter(&lock) == EXDEV);
	EXPECT_LE(FULL, order_to_next(STORE(*their_request), LOAD(lock)));
	EXPECT_LE(ONE_WAY, order_to_next(LOAD(self->theirs->answered), STORE(*their_request)));

	/* Or so it seems, of one that leaves and comes back between the looks. */
	trace_interleave(STORE(*their_request), answer);
	TRACE(marklock_try_enter(&lock) == EBUSY);
}

TEST_F(litmus, so_does_one_whose_record_has_spilled)
{
	static marklock_t locks[MARKLOCK_RECORDS + 1];
	marklock_t *spilled = NULL;

	for (size_t i = 0; !spilled; i++) {
		ASSERT_GT(ARRAY_SIZE(locks), i);
		if (!marklock_key_free(marklock_record_of(&locks[i])->key))
			spilled = &locks[i];
		ASSERT_EQ(0, marklock_enter(&locks[i]));
	}
	TRACE(!marklock_exit(spilled));
	EXPECT_LE(ONE_WAY, order_to_next(ANY_STORE, STORE(self->mine->answered)));
}

TEST_F(litmus, a_recoverer_sees_the_new_thread_or_keeps_the_name_from_it)
{
	u64 incarnation;

	prepare(&lock, MARKLOCK_THIN);
	ASSERT_EQ(0, actor_call(other, marklock_enter, &lock));
	actor_end(other);
	TRACE(marklock_enter(&lock) == EOWNERDEAD);
	EXPECT_LE(FULL, order_to_next(STORE(self->mine->recovering), LOAD(self->theirs->life)));

	self->theirs->retired = ~0ULL;
	TRACE(ml_slot_next_incarnation(&ml_private, self->theirs, &incarnation));
	EXPECT_LE(FULL, order_to_last(LOAD(self->theirs->retired), LOAD(self->mine->recovering)));
}

TEST_F(litmus, so_does_a_thread_that_sweeps_orphans)
{
	struct marklock_record *orphan;

	ASSERT_EQ(0, touch(&lock));
	ASSERT_EQ(0, ml_spill_add(&ml_private, ml_id(actor_identity(other)), (uintptr_t)&lock,
				  MARKLOCK_KIND_ATOMIC, &orphan));
	actor_end(other);
	TRACE_CALLS(ml_orphans_sweep(ml_view()->member));
	EXPECT_LE(FULL, order_to_next(STORE(self->mine->recovering), LOAD(orphan->key)));
}

TEST_HARNESS_MAIN
