// SPDX-License-Identifier: GPL-2.0
/*
 * The barriers that x86 cannot show missing. Each case runs the sides of one litmus test through
 * the library's own code, and asks the memory model how each side's two accesses are ordered. The
 * outcome is forbidden if the sides have these:
 *
 *	message passing		ONE_WAY and ONE_WAY
 *	store buffering		FULL and FULL, or BY_COMPILER and HANDSHAKE
 */
#include "litmus/trace/atomics.h"

#include <kselftest_harness.h>

#include "backend/backend.h"
#include "state/bias.h"
#include "support/actor.h"
#include "support/support.h"

static marklock_t lock;
static int data;
static struct actor *other;

static struct ml_backend traced_backend;

static bool traced_barrier(struct ml_member *me, u64 identity)
{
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

TEST_F(litmus, a_new_view_sees_the_new_ranges_or_is_withdrawn)
{
	struct ml_thread *thread = ml_self;
	struct ml_view *view;
	marklock_t *shared;

	TRACE(arena_open(true, sizeof(*shared), &shared));
	EXPECT_LE(FULL,
		  order_to_next(STORE(ml_ranges_version), STORE(thread->views[0].fast.words)));

	view = &thread->views[thread->next_view % ML_VIEWS];
	TRACE(!increment());
	EXPECT_LE(FULL, order_to_next(STORE(view->fast.words), LOAD(ml_ranges_version)));
}

TEST_HARNESS_MAIN
