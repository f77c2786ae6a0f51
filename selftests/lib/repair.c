// SPDX-License-Identifier: GPL-2.0
/* marklock_set_repair() and marklock_keep_repairable(). */
#include <pthread.h>

#include "support/one_lock.h"

/* What the repairer is to do, and what it has seen. Actors share it. */
struct script {
	unsigned int failures; /* to come */
	actor_fn *also;	       /* its result is the repairer's */
	unsigned int calls;
	unsigned int depth;
	marklock_t *lock;
};

static int repairer(marklock_t *lock, void *arg)
{
	struct script *script = arg;

	script->calls++;
	script->depth = marklock_depth(lock);
	script->lock = lock;
	errno = ENOENT;
	if (script->failures) {
		script->failures--;
		return EBUSY;
	}
	return script->also ? script->also(lock) : 0;
}

static struct script *install(marklock_region_t *region)
{
	struct script *script = shared_memory(sizeof(*script));

	marklock_set_repair(region, repairer, script);
	return script;
}

static void orphan(FIXTURE_DATA(one_lock) * self, marklock_t *lock)
{
	struct actor *victim = new_actor(self);

	require(!actor_call(victim, marklock_enter, lock));
	actor_kill(victim);
}

static int synchronized(marklock_t *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	return 0;
}

static int try_to_touch(marklock_t *lock)
{
	return marklock_try_enter(lock) ?: marklock_exit(lock);
}

static int touch_in_time(marklock_t *lock)
{
	const struct timespec deadline = after_ms(CLOCK_MONOTONIC, 1000000);

	return marklock_enter_until(lock, &deadline) ?: marklock_exit(lock);
}

static int touch_interruptibly(marklock_t *lock)
{
	return marklock_enter_interruptible(lock, NULL) ?: marklock_exit(lock);
}

/* These two leave the lock only if the wait has brought back both levels. */

static int wait_nested(marklock_t *lock)
{
	return marklock_enter(lock)	    ?:
		       enter_and_wait(lock) ?:
		       marklock_exit(lock)  ?:
					      marklock_exit(lock);
}

static int wait_on_a_condition(marklock_t *lock)
{
	return marklock_enter(lock)					       ?:
		       marklock_enter(lock)				       ?:
		       marklock_cond_wait((marklock_cond_t *)(lock + 1), lock) ?:
		       marklock_exit(lock)				       ?:
										 marklock_exit(lock);
}

TEST_F(one_lock, every_enter_repairs_once)
{
	actor_fn *const enters[] = { touch, synchronized, try_to_touch, touch_in_time,
				     touch_interruptibly };
	struct script *script = install(self->region);

	for (unsigned int i = 0; i < ARRAY_SIZE(enters); i++) {
		orphan(self, self->lock);
		errno = EDOM;
		ASSERT_EQ(0, enters[i](self->lock) ?: enters[i](self->lock));
		EXPECT_EQ(EDOM, errno);
		EXPECT_EQ(i + 1, script->calls);
		EXPECT_EQ(1, script->depth);
		EXPECT_EQ(self->lock, script->lock);
	}

	marklock_set_repair(self->region, NULL, NULL);
	orphan(self, self->lock);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
}

TEST_F(one_lock, a_repairer_serves_only_its_own_region)
{
	marklock_t *elsewhere;
	struct script *script = install(arena_open(!variant->shared, 4096, &elsewhere));

	orphan(self, self->lock);
	EXPECT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	EXPECT_EQ(0, script->calls);
}

TEST_F(one_lock, a_waiter_repairs_at_its_depth_and_wakes_the_others)
{
	struct script *script = install(self->region);
	struct actor *waiters[] = { actor_in(self, wait_nested, WAITING),
				    actor_in(self, wait_on_a_condition, WAITING) };

	orphan(self, self->lock);
	EXPECT_EQ(0, actor_result(waiters[0]));
	EXPECT_EQ(0, actor_result(waiters[1]));
	EXPECT_EQ(1, script->calls);
	EXPECT_EQ(2, script->depth);
}

TEST_F(one_lock, after_a_failure_the_next_holder_tries_again)
{
	struct script *script = install(self->region);

	script->failures = 2;
	orphan(self, self->lock);
	EXPECT_EQ(ENOTRECOVERABLE, marklock_enter(self->lock));
	EXPECT_NE(NULL, strstr(marklock_error(), "the next holder tries again"));
	EXPECT_EQ(0, marklock_depth(self->lock));
	EXPECT_EQ(ENOTRECOVERABLE, marklock_try_enter(self->lock));
	EXPECT_EQ(0, touch(self->lock));
	EXPECT_EQ(3, script->calls);
}

static int leave_unrepaired(marklock_t *lock)
{
	marklock_keep_repairable();
	return marklock_exit(lock);
}

static int make_consistent(marklock_t *lock)
{
	return marklock_consistent(lock) ?: marklock_exit(lock);
}

TEST_F(one_lock, a_contender_is_woken_for_its_try)
{
	struct actor *contender;

	orphan(self, self->lock);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	contender = actor_in(self, marklock_enter, ENTERING);
	ASSERT_EQ(0, leave_unrepaired(self->lock));
	EXPECT_EQ(EOWNERDEAD, actor_status(contender));
}

TEST_F(one_lock, a_waiter_is_woken_for_its_try)
{
	struct actor *waiters[] = { actor_in(self, enter_and_wait, WAITING),
				    actor_in(self, enter_and_wait, WAITING) };
	int first;

	orphan(self, self->lock);
	AWAIT(info_of(self->lock).owner.alive);
	first = info_of(self->lock).owner.thread == actor_identity(waiters[1]);
	ASSERT_EQ(EOWNERDEAD, actor_result(waiters[first]));
	ASSERT_EQ(0, actor_call(waiters[first], leave_unrepaired, self->lock));
	ASSERT_EQ(0, info_of(self->lock).waiters);
	EXPECT_EQ(EOWNERDEAD, actor_result(waiters[!first]));
}

TEST_F(one_lock, a_wait_whose_repair_fails_gives_up_every_level)
{
	struct script *script = install(self->region);
	struct actor *waiter = actor_in(self, wait_nested, WAITING);

	script->failures = 1;
	orphan(self, self->lock);
	EXPECT_EQ(ENOTRECOVERABLE, actor_result(waiter));
	EXPECT_EQ(EPERM, actor_call(waiter, marklock_exit, self->lock));
	EXPECT_EQ(0, actor_call(waiter, touch, self->lock));
	EXPECT_EQ(2, script->calls);
	EXPECT_EQ(1, script->depth);
}

static int end_thread(marklock_t *unused __attribute__((unused)))
{
	pthread_exit(NULL);
}

static void *touch_from_thread(void *lock)
{
	touch(lock);
	abort();
}

TEST_F(one_lock, after_a_repairers_death_the_next_holder_tries_again)
{
	struct script *script = install(self->region);
	pthread_t thread;

	orphan(self, self->lock);
	script->also = end_thread;
	ASSERT_EQ(0, pthread_create(&thread, NULL, touch_from_thread, self->lock));
	ASSERT_EQ(0, pthread_join(thread, NULL));
	script->also = NULL;
	EXPECT_EQ(0, touch(self->lock));
	EXPECT_EQ(2, script->calls);
}

static marklock_t *second_lock;

/* Its wait is refused, and must not start another repair. */
static int use_locks(marklock_t *lock)
{
	require(!touch(lock) && marklock_wait(lock) == EOWNERDEAD);
	return lock == second_lock ? marklock_consistent(lock) : touch(second_lock);
}

TEST_F(one_lock, a_repairer_can_take_locks_that_need_repair)
{
	struct script *script = install(self->region);

	second_lock = self->lock + 1;
	orphan(self, self->lock);
	orphan(self, second_lock);
	script->also = use_locks;
	EXPECT_EQ(0, touch(self->lock) ?: touch(second_lock));
	EXPECT_EQ(2, script->calls);
}

static int fail_late(marklock_t *lock)
{
	return marklock_consistent(lock) ?: EIO;
}

TEST_F(one_lock, a_repairers_result_decides)
{
	struct script *script = install(self->region);

	orphan(self, self->lock);
	script->also = fail_late;
	EXPECT_EQ(ENOTRECOVERABLE, marklock_enter(self->lock));
	script->also = make_consistent;
	EXPECT_EQ(ENOTRECOVERABLE, marklock_enter(self->lock));
	EXPECT_NE(NULL, strstr(marklock_error(), "returned without it"));
	EXPECT_EQ(0, touch(self->lock));
	EXPECT_EQ(2, script->calls);
}

static pid_t forked = -1;

static int split(marklock_t *unused __attribute__((unused)))
{
	forked = fork_child();
	return 0;
}

/* A child has the forking thread's private locks, and none in a region. */
TEST_F(one_lock, a_repairer_can_fork)
{
	struct script *script = install(self->region);
	int err;

	orphan(self, self->lock);
	script->also = split;
	err = touch(self->lock);
	if (!forked)
		_exit(err);
	EXPECT_EQ(0, err);
	EXPECT_EQ(variant->shared ? ENOTRECOVERABLE : 0, child_status(forked));
}

TEST(a_child_repairs_what_its_parents_other_threads_held)
{
	static marklock_t lock;
	struct script *script = install(NULL);
	pid_t child;

	ASSERT_EQ(0, actor_call(actor_start(NULL, ACTOR_THREAD), marklock_enter, &lock));
	child = fork_child();
	if (!child)
		_exit(touch(&lock));
	EXPECT_EQ(0, child_status(child));
	EXPECT_EQ(1, script->calls);
}

TEST_F(one_lock, keeping_repairable_lasts_while_a_hold_is_inconsistent)
{
	marklock_t *other = self->lock + 1;

	orphan(self, self->lock);
	orphan(self, other);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	ASSERT_EQ(EOWNERDEAD, marklock_enter(other));
	ASSERT_EQ(0, leave_unrepaired(other) ?: marklock_exit(self->lock));

	ASSERT_EQ(EOWNERDEAD, marklock_enter(other));
	marklock_keep_repairable();
	ASSERT_EQ(0, make_consistent(other) ?: touch(other));
	marklock_keep_repairable();
	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_exit(self->lock));
	EXPECT_EQ(ENOTRECOVERABLE, marklock_enter(self->lock));
}

TEST_HARNESS_MAIN
