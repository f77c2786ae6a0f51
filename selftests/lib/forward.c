// SPDX-License-Identifier: GPL-2.0
/* The notify of a dead waiter goes to exactly one other, whatever becomes of whoever forwards it. */
#include "backend/backend.h"

#include <kselftest_harness.h>
#include <marklock/slot.h>
#include <pthread.h>
#include <signal.h>

#include "support/actor.h"
#include "support/step.h"
#include "support/steppable_clock.h"
#include "support/support.h"

#define WAITERS 3
#define MANY	600

static struct monitor {
	marklock_t lock;
	marklock_cond_t cond;
	unsigned int waiting;
	const volatile struct marklock_slot *slots[WAITERS];
} * monitor;

static int wait_and_exit(marklock_t *lock)
{
	require(!marklock_enter(lock));
	if (monitor->waiting < WAITERS)
		monitor->slots[monitor->waiting] = own_slot();
	monitor->waiting++;
	return marklock_cond_wait(&monitor->cond, lock) ?: marklock_exit(lock);
}

/* Changes with each step of forwarding. Between two, a death at any instruction is the same. */
static uint64_t progress(void)
{
	uint64_t sum = 0;

	for (int i = 0; i < WAITERS; i++) {
		const volatile struct marklock_slot *slot = monitor->slots[i];

		sum = sum * 31 + slot->state + slot->notify_ticket + slot->forward_to +
		      slot->forward_from;
	}
	return sum;
}

enum fate {
	DIES,
	DIES_WITH_THE_NEXT_WAITER,
	STALLS, /* until the next waiter has come and gone */
};

FIXTURE(forwarder)
{
	marklock_region_t *region;
	struct actor *waiters[WAITERS];
};

FIXTURE_VARIANT(forwarder)
{
	enum fate fate;
	bool joins; /* it forwards because it takes the dead waiter's slot */
};

FIXTURE_VARIANT_ADD(forwarder, dies){ DIES, false };
FIXTURE_VARIANT_ADD(forwarder, dies_with_the_next_waiter){ DIES_WITH_THE_NEXT_WAITER, false };
FIXTURE_VARIANT_ADD(forwarder, stalls){ STALLS, false };
FIXTURE_VARIANT_ADD(forwarder, dies_while_it_joins){ DIES, true };

FIXTURE_SETUP(forwarder)
{
}

FIXTURE_TEARDOWN(forwarder)
{
}

/* The first waiter dies with a notify. The others are stopped, so that they cannot forward it. */
static void set_stage(FIXTURE_DATA(forwarder) * self, bool full)
{
	struct marklock_region_options options = { .size = sizeof(*monitor),
						   .max_threads = WAITERS + (full ? 1 : 2) };
	const struct ml_domain *domain;

	require(!marklock_region_open_with(NULL, &options, &self->region));
	monitor = marklock_region_data(self->region);
	for (int i = 0; i < WAITERS; i++) {
		self->waiters[i] = actor_start(self->region, ACTOR_PROCESS);
		require(actor_call(self->waiters[i], wait_and_exit, &monitor->lock) == WAITING);
		actor_stop(self->waiters[i]);
	}
	require(!marklock_cond_notify(&monitor->cond));

	/* Have each notify on the lock scan the slots, as a search for the dead does. */
	domain = (const struct ml_domain *)self->region;
	ml_bucket(domain, ml_offset(domain, &monitor->lock))->strays++;
}

/* A child that has made @changes steps of forwarding. @finished tells if it had fewer to make. */
static pid_t forward_partly(FIXTURE_DATA(forwarder) * self, bool joins, int changes, bool *finished)
{
	pid_t child = fork_child();
	marklock_thread_t thread;
	uint64_t seen;

	if (!child) {
		require(!marklock_self(joins ? NULL : self->region, &thread));
		steps_begin();
		/* Nobody is in the lock's own wait set, so this only scans the lock's queues. */
		require(!marklock_cond_notify((marklock_cond_t *)&monitor->lock));
		steps_end();
		_exit(0);
	}
	step_attach(child);
	actor_kill(self->waiters[0]);

	*finished = false;
	for (seen = progress(); changes && !*finished; seen = progress()) {
		*finished = !step(child);
		changes -= progress() != seen;
	}
	return child;
}

TEST_F_TIMEOUT(forwarder, at_every_step, 480)
{
	bool finished = false;
	int changes;

	for (changes = 0; !finished; changes++) {
		int next = variant->fate == DIES_WITH_THE_NEXT_WAITER ? 2 : 1;
		pid_t child;

		set_stage(self, variant->joins);
		child = forward_partly(self, variant->joins, changes, &finished);
		if (variant->fate != STALLS)
			require(!kill(child, SIGKILL) && child_status(child) == 128 + SIGKILL);
		if (variant->joins)
			actor_end(actor_start(self->region, ACTOR_PROCESS));
		if (next == 2)
			actor_kill(self->waiters[1]);

		for (int i = next; i < WAITERS; i++)
			actor_continue(self->waiters[i]);
		ASSERT_EQ(0, actor_result(self->waiters[next]));
		if (variant->fate == STALLS) {
			step_detach(child, 0);
			ASSERT_EQ(0, child_status(child));
		}

		/* Another scan would find anything that is left to forward. */
		ASSERT_EQ(0, marklock_cond_notify((marklock_cond_t *)&monitor->lock));
		ASSERT_EQ(WAITERS - 1 - next, info_of(&monitor->lock).waiters);
		for (int i = next; i < WAITERS; i++)
			actor_kill(self->waiters[i]);
	}
	EXPECT_LT(4, changes);
}

static void *wait_for_good(void *unused __attribute__((unused)))
{
	wait_and_exit(&monitor->lock);
	return NULL;
}

static void *notify_and_kill(void *arg)
{
	pid_t victim = *(pid_t *)arg;

	require(!marklock_enter(&monitor->lock));
	for (int i = 0; i < MANY; i++)
		require(!marklock_cond_notify(&monitor->cond));
	require(!kill(victim, SIGKILL) && child_status(victim) == 128 + SIGKILL);
	require(!marklock_exit(&monitor->lock));
	return NULL;
}

TEST(many_dead_waiters_need_little_stack)
{
	marklock_region_t *region = arena_open(true, sizeof(*monitor), &monitor);
	struct actor *survivor = actor_start(region, ACTOR_PROCESS);
	pthread_attr_t small;
	pthread_t thread;
	pid_t victim;

	expect_rescues();
	require(!pthread_attr_init(&small) && !pthread_attr_setstacksize(&small, 128 << 10));
	victim = fork_child();
	if (!victim) {
		for (int i = 0; i < MANY; i++)
			require(!pthread_create(&thread, &small, wait_for_good, NULL));
		for (;;)
			pause();
	}
	AWAIT(info_of(&monitor->lock).waiters == MANY);
	ASSERT_EQ(WAITING, actor_call(survivor, wait_and_exit, &monitor->lock));

	actor_stop(survivor);
	ASSERT_EQ(0, pthread_create(&thread, &small, notify_and_kill, &victim) ?:
			     pthread_join(thread, NULL));
	actor_continue(survivor);
	EXPECT_EQ(0, actor_result(survivor));
}

TEST_HARNESS_MAIN
