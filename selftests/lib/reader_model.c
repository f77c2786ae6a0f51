// SPDX-License-Identifier: GPL-2.0
/*
 * Random calls in both modes by several threads, compared after each with a model that only counts
 * levels. One thread at a time may block. SEED picks the sequence, and STEPS its length.
 */
#include <inttypes.h>
#include <kselftest_harness.h>

#include "support/actor.h"
#include "support/support.h"

#define THREADS 4
#define LOCKS	3

struct levels {
	unsigned int exclusive;
	unsigned int shared;
};

struct object {
	marklock_t *real;
	struct levels of[THREADS];
	bool torn; /* a holder has died, and nobody has made it consistent */
};

static marklock_region_t *region;
static struct actor *actors[THREADS];
static struct object objects[LOCKS];
static uint64_t seed, step, random_state, blocked_calls;

static struct {
	struct object *object; /* NULL if nobody is */
	unsigned int thread;
	bool shared;
} blocked;

static unsigned int pick(unsigned int bound)
{
	return next_random(&random_state) % bound;
}

static void agree(const char *what, int model, int real)
{
	if (model == real)
		return;
	fprintf(stderr, "# SEED=%" PRIu64 ", step %" PRIu64 ": %s gives %d, but the model %d\n",
		seed, step, what, real, model);
	abort();
}

static struct levels of_others(const struct object *o, unsigned int thread)
{
	struct levels sum = { 0 };

	for (unsigned int t = 0; t < THREADS; t++) {
		sum.exclusive += t == thread ? 0 : o->of[t].exclusive;
		sum.shared += t == thread ? 0 : o->of[t].shared;
	}
	return sum;
}

static bool alone(const struct object *o, unsigned int t)
{
	return o->of[t].exclusive || (o->torn && o->of[t].shared);
}

/* Whether a thread with no level has to wait. */
static bool busy(const struct object *o, unsigned int t, bool shared)
{
	struct levels others = of_others(o, t);
	bool writer_waits = blocked.object == o && blocked.thread != t && !blocked.shared;

	return others.exclusive || (others.shared && (!shared || o->torn || writer_waits));
}

static int model_enter(struct object *o, unsigned int t, bool shared, bool tries)
{
	bool first = !o->of[t].exclusive && !o->of[t].shared;

	if (first && busy(o, t, shared))
		return tries ? EBUSY : ENTERING;
	if (!first && !shared && !alone(o, t))
		return tries ? EBUSY : EDEADLK;
	++*(shared ? &o->of[t].shared : &o->of[t].exclusive);
	return first && o->torn ? EOWNERDEAD : 0;
}

static void call(const char *what, int model, unsigned int t, actor_fn *fn, const struct object *o)
{
	agree(what, model, actor_call(actors[t], fn, o->real));
}

static void do_enter(struct object *o, unsigned int t)
{
	static actor_fn *const calls[2][2] = { { marklock_enter, marklock_try_enter },
					       { marklock_enter_shared,
						 marklock_try_enter_shared } };
	bool shared = pick(3), tries = blocked.object || pick(2);
	int result = model_enter(o, t, shared, tries);

	call("an enter", result, t, calls[shared][tries], o);
	if (result == ENTERING) {
		blocked.object = o;
		blocked.thread = t;
		blocked.shared = shared;
		blocked_calls++;
	}
}

static void do_repair(struct object *o, unsigned int t)
{
	call("consistent", !alone(o, t) ? EPERM : o->torn ? 0 : EINVAL, t, marklock_consistent, o);
	o->torn &= !alone(o, t);
}

static void do_exit(struct object *o, unsigned int t)
{
	bool shared = pick(2);
	unsigned int *levels = shared ? &o->of[t].shared : &o->of[t].exclusive;

	/* Or the lock would be lost to the rest of the run. */
	if (o->torn && o->of[t].exclusive + o->of[t].shared == 1) {
		do_repair(o, t);
		return;
	}
	call("an exit", *levels ? 0 : EPERM, t, shared ? marklock_exit_shared : marklock_exit, o);
	*levels -= !!*levels;
}

static void do_downgrade(struct object *o, unsigned int t)
{
	bool holds = o->of[t].exclusive;

	call("a downgrade", holds ? 0 : EPERM, t, marklock_downgrade, o);
	o->of[t].exclusive -= holds;
	o->of[t].shared += holds;
}

static void do_upgrade(struct object *o, unsigned int t)
{
	int result = !o->of[t].shared ? EPERM : 0;

	if (!result && !alone(o, t) && (of_others(o, t).shared || blocked.object == o))
		result = EBUSY;
	call("an upgrade", result, t, marklock_try_upgrade, o);
	o->of[t].exclusive += !result;
	o->of[t].shared -= !result;
}

static void do_read_for_long(struct object *o, unsigned int t)
{
	if (!o->torn && !busy(o, t, true))
		call("many reads", 0, t, read_for_long, o);
}

static void do_die(struct object *unused __attribute__((unused)), unsigned int t)
{
	actor_kill(actors[t]);
	actors[t] = actor_start(region, region ? ACTOR_PROCESS : ACTOR_THREAD);
	for (struct object *o = objects; o < objects + LOCKS; o++) {
		o->torn |= o->of[t].exclusive;
		o->of[t] = (struct levels){ 0 };
	}
}

/* Wait until the blocked thread has done what the last call lets it do. */
static void follow_blocked(void)
{
	struct object *o = blocked.object;
	struct actor *actor = actors[blocked.thread];

	if (!busy(o, blocked.thread, blocked.shared)) {
		blocked.object = NULL;
		agree("a blocked enter", model_enter(o, blocked.thread, blocked.shared, false),
		      actor_result(actor));
		return;
	}
	if (!o->torn && !of_others(o, blocked.thread).exclusive)
		AWAIT(marklock_word_tag(o->real->word) == MARKLOCK_TAG_SHARED &&
		      marklock_word_holder(o->real->word));
	agree("a blocked enter", ENTERING, actor_status(actor));
}

static const struct action {
	unsigned int weight; /* of 100 */
	void (*fn)(struct object *o, unsigned int t);
} actions[] = {
	{ 24, do_enter }, { 58, do_exit },	   { 5, do_downgrade }, { 7, do_upgrade },
	{ 3, do_repair }, { 1, do_read_for_long }, { 2, do_die },
};

static void take_step(void)
{
	const struct action *action = actions;
	unsigned int t = pick(THREADS);

	for (unsigned int roll = pick(100); roll >= action->weight; action++)
		roll -= action->weight;
	if (!blocked.object || blocked.thread != t)
		action->fn(&objects[pick(LOCKS)], t);
	if (blocked.object)
		follow_blocked();
}

FIXTURE(model){};

FIXTURE_VARIANT(model)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(model, private){ false };
FIXTURE_VARIANT_ADD(model, region){ true };

FIXTURE_SETUP(model)
{
	marklock_t *locks;

	random_state = seed = setting_of("SEED", 1);
	region = arena_open(variant->shared, LOCKS * sizeof(*locks), &locks);
	for (unsigned int i = 0; i < LOCKS; i++)
		objects[i].real = &locks[i];
	for (unsigned int t = 0; t < THREADS; t++)
		actors[t] = actor_start(region, region ? ACTOR_PROCESS : ACTOR_THREAD);
}

FIXTURE_TEARDOWN(model)
{
}

TEST_F_TIMEOUT(model, agrees, 300)
{
	uint64_t steps = setting_of("STEPS", 4000);

	for (step = 0; step < steps; step++)
		take_step();
	TH_LOG("SEED=%" PRIu64 ": %" PRIu64 " blocked calls", seed, blocked_calls);
	EXPECT_GT(blocked_calls, 0);
	EXPECT_GT(stats_of(region).recoveries, 0);
}

TEST_HARNESS_MAIN
