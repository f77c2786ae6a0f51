// SPDX-License-Identifier: GPL-2.0
/*
 * Random calls by several threads, compared after each one with a model of HotSpot's rules.
 *
 * SEED picks the sequence, and STEPS its length.
 */
#include <inttypes.h>
#include <kselftest_harness.h>
#include <sched.h>

#include "model_check/model.h"
#include "support/region_bias.h"

static marklock_region_t *region;
static struct class *classes[CLASSES]; /* those of new objects */

/* The comparison. */

static uint64_t seed, step;
static char history[16][64];
static unsigned int nr_actions;

static void note(const char *action, const struct thread *t, const struct object *o)
{
	snprintf(history[nr_actions++ % ARRAY_SIZE(history)], sizeof(*history), "%s T%d o%d",
		 action, t ? (int)(t - threads) : -1, o ? (int)(o - objects) : -1);
}

static void agree(const char *what, long index, int64_t model, int64_t real)
{
	if (model == real)
		return;
	for (size_t i = 0; i < ARRAY_SIZE(history); i++)
		fprintf(stderr, "# %s\n", history[(nr_actions + i) % ARRAY_SIZE(history)]);
	fprintf(stderr,
		"# SEED=%" PRIu64 ", step %" PRIu64 ": %s%ld is %" PRId64
		", but the model has %" PRId64 "\n",
		seed, step, what, index, real, model);
	abort();
}

/* A lock that is free and has contenders goes to one of them: see which. */
static void follow_succession(struct object *o)
{
	while (!o->depth && queued(o, ENTERING)) {
		for (struct thread *t = threads; t < threads + THREADS; t++) {
			if (t->status == ENTERING && t->object == o &&
			    actor_status(t->actor) >= 0) {
				model_succeed(t);
				return;
			}
		}
		sched_yield();
	}
}

static void compare_object(const struct object *o)
{
	struct marklock_info info = info_of(o->real);
	long i = o - objects;

	agree("the state of o", i, o->state, info.state);
	agree("the owner of o", i, o->owner ? actor_identity(o->owner->actor) : 0,
	      info.owner.thread);
	agree("the depth of o", i, o->depth, info.depth);
	agree("the hash of o", i, o->hash, info.hash);
	agree("the age of o", i, o->age, info.age);
	agree("the number of contenders for o", i, queued(o, ENTERING), info.contenders);
	agree("the number of waiters on o", i, queued(o, WAITING), info.waiters);
	if (biasable(o))
		agree("the epoch of o", i, o->epoch, info.epoch);
}

static void compare(void)
{
	struct marklock_stats stats;

	for (struct object *o = objects; o < objects + OBJECTS; o++)
		follow_succession(o);
	for (struct thread *t = threads; t < threads + THREADS; t++)
		agree("the status of T", t - threads, t->status, actor_status(t->actor));
	for (struct object *o = objects; o < objects + OBJECTS; o++)
		compare_object(o);

	stats = stats_of(region);
	agree("the revocation count of domain ", !!region, totals.revocations, stats.revocations);
	agree("the bulk rebias count of domain ", !!region, totals.bulk_rebiases,
	      stats.bulk_rebiases);
	agree("the bulk revoke count of domain ", !!region, totals.bulk_revokes,
	      stats.bulk_revokes);
}

/* The actions, each done to both the model and the library. */

static uint64_t random_state;
static uint32_t last_hash;

static unsigned int pick(unsigned int bound)
{
	return next_random(&random_state) % bound;
}

static uint64_t read_clock(void)
{
	return now;
}

static int real_hash(marklock_t *lock)
{
	return marklock_hash(lock, &last_hash);
}

static int real_wait(marklock_t *lock)
{
	return marklock_wait_interruptible(lock, NULL);
}

static void call(const char *name, struct thread *t, struct object *o,
		 int (*model)(struct thread *, struct object *), actor_fn *real)
{
	note(name, t, o);
	t->status = model(t, o);
	agree("the result of T", t - threads, t->status, actor_call(t->actor, real, o->real));
}

/* Blocking in the order of the objects keeps the threads out of deadlock. */
static bool may_block(const struct thread *t, const struct object *on)
{
	for (struct object *o = objects; o < objects + OBJECTS; o++) {
		if (o > on && holds(t, o))
			return false;
	}
	return true;
}

static void do_enter(struct thread *t, struct object *o)
{
	if (!o->depth || holds(t, o) || may_block(t, o))
		call("enter", t, o, model_enter, marklock_enter);
}

static void do_exit(struct thread *t, struct object *o)
{
	call("exit", t, o, model_exit, marklock_exit);
}

static int model_touch(struct thread *t, struct object *o)
{
	return model_enter(t, o) ?: model_exit(t, o);
}

static void do_touch(struct thread *t, struct object *o)
{
	if (!o->depth || holds(t, o))
		call("touch", t, o, model_touch, touch);
}

static void do_hash(struct thread *t, struct object *o)
{
	call("hash", t, o, model_hash, real_hash);
	require(last_hash && last_hash <= INT32_MAX);
	if (!o->hash)
		o->hash = last_hash;
	agree("the returned hash of o", o - objects, o->hash, last_hash);
}

static void do_wait(struct thread *t, struct object *o)
{
	if (!holds(t, o) || may_block(t, o))
		call("wait", t, o, model_wait, real_wait);
}

static void do_notify(struct thread *t, struct object *o)
{
	if (pick(3))
		call("notify", t, o, model_notify, marklock_notify);
	else
		call("notifyall", t, o, model_notify_all, marklock_notify_all);
}

static void do_interrupt(struct thread *t, struct object *o __attribute__((unused)))
{
	note("interrupt", t, NULL);
	model_interrupt(t);
	require(!marklock_interrupt(region, actor_identity(t->actor)));
}

static void do_deflate(struct thread *t __attribute__((unused)), struct object *o)
{
	bool inflated = o->state == MARKLOCK_INFLATED;

	note("deflate", NULL, o);
	agree("the result of deflating o", o - objects, inflated && !idle(o) ? EBUSY : 0,
	      marklock_deflate(o->real));
	if (inflated && idle(o))
		o->state = MARKLOCK_UNLOCKED;
}

static void do_age(struct thread *t __attribute__((unused)), struct object *o)
{
	/* Without hooks, a blocked thread may look at the word at any time. */
	if (queued(o, ENTERING) || queued(o, WAITING))
		return;
	note("age", NULL, o);
	for (unsigned int times = pick(8) ? 1 : 9; times; times--) {
		o->age += o->age < 15;
		require(!marklock_grow_older(o->real, NULL));
	}
}

static void do_sleep(struct thread *t __attribute__((unused)),
		     struct object *o __attribute__((unused)))
{
	note("sleep", NULL, NULL);
	/* At this pace some counts decay, and others reach the second threshold first. */
	now += 2 * DECAY / rebias_threshold - pick(2);
}

static struct class *new_class(void)
{
	static struct class pool[1000];
	static unsigned int used;
	char name[16];

	if (used == ARRAY_SIZE(pool))
		return &pool[pick(used)];
	snprintf(name, sizeof(name), "K%u", used);
	require(!marklock_class_open(region, name, &pool[used].real));
	return &pool[used++];
}

static void do_new(struct thread *t __attribute__((unused)), struct object *o)
{
	struct class **class = &classes[pick(CLASSES)];

	if (!idle(o))
		return;
	if (!*class || ((*class)->revoked && !pick(4)))
		*class = new_class();

	note("new", NULL, o);
	*o = (struct object){ .real = o->real, .class = *class, .epoch = (*class)->epoch };
	o->state = has_bias(region) && !o->class->revoked ? MARKLOCK_ANONYMOUS : MARKLOCK_UNLOCKED;
	require(!marklock_init(o->real, o->class->real));
}

enum target {
	ANY,
	HELD,	 /* mostly one that the thread holds */
	CROWDED, /* often one that some thread is blocked on */
	SPENT,	 /* mostly one that has lost its bias */
};

static const struct action {
	unsigned int weight;
	void (*fn)(struct thread *t, struct object *o);
	enum target target;
	bool by_the_thread;
} actions[] = {
	{ 26, do_touch, ANY, true },	 { 20, do_new, SPENT, false },
	{ 14, do_enter, CROWDED, true }, { 17, do_exit, HELD, true },
	{ 3, do_hash, ANY, true },	 { 2, do_hash, HELD, true },
	{ 4, do_wait, HELD, true },	 { 5, do_notify, HELD, true },
	{ 2, do_interrupt, ANY, false }, { 3, do_deflate, ANY, false },
	{ 3, do_age, ANY, false },	 { 1, do_sleep, ANY, false },
};

static const struct action *pick_action(void)
{
	const struct action *action = actions;

	/* The weights add up to 100. */
	for (unsigned int roll = pick(100); roll >= action->weight; action++)
		roll -= action->weight;
	return action;
}

static bool suits(enum target target, const struct thread *t, const struct object *o)
{
	switch (target) {
	case HELD:
		return holds(t, o);
	case CROWDED:
		return !idle(o);
	case SPENT:
		return !biasable(o) && idle(o);
	default:
		return true;
	}
}

static void take_step(void)
{
	const struct action *action = pick_action();
	struct thread *t = &threads[pick(THREADS)];
	struct object *o = &objects[pick(OBJECTS)];
	unsigned int tries = action->target == CROWDED ? 10 : 2 * OBJECTS;

	while (tries-- && !suits(action->target, t, o))
		o = &objects[pick(OBJECTS)];

	/* Most misuse is left out, or few biases would live long. */
	if (action->target == HELD && !holds(t, o) && pick(4))
		return;
	if (action->by_the_thread && blocked(t))
		return;
	action->fn(t, o);
	compare();
}

static void set_number(const char *name, unsigned int value)
{
	char text[16];

	snprintf(text, sizeof(text), "%u", value);
	require(!marklock_set(name, text));
}

FIXTURE(model){};

FIXTURE_VARIANT(model)
{
	bool shared;
	unsigned int rebias_threshold;
};

FIXTURE_VARIANT_ADD(model, private){ false, 20 };
FIXTURE_VARIANT_ADD(model, private_low_thresholds){ false, 4 };
FIXTURE_VARIANT_ADD(model, region){ true, 20 };
FIXTURE_VARIANT_ADD(model, region_low_thresholds){ true, 4 };

FIXTURE_SETUP(model)
{
	marklock_t *locks;

	random_state = seed = setting_of("SEED", 1);
	rebias_threshold = variant->rebias_threshold;
	revoke_threshold = 2 * rebias_threshold;
	set_number("rebias_threshold", rebias_threshold);
	set_number("revoke_threshold", revoke_threshold);
	set_number("decay", DECAY);
	set_number("auto_deflate", false);
	marklock_set_clock(read_clock);

	region = arena_open(variant->shared, OBJECTS * sizeof(*locks), &locks);
	for (struct thread *t = threads; t < threads + THREADS; t++)
		t->actor = actor_start(region, ACTOR_THREAD);
	for (struct object *o = objects; o < objects + OBJECTS; o++) {
		o->real = locks++;
		do_new(NULL, o);
	}
}

FIXTURE_TEARDOWN(model)
{
}

TEST_F_TIMEOUT(model, agrees, 120)
{
	uint64_t steps = setting_of("STEPS", 8000);

	TH_LOG("SEED=%" PRIu64 " STEPS=%" PRIu64, seed, steps);
	for (step = 0; step < steps; step++)
		take_step();
	TH_LOG("%" PRIu64 " revocations, %" PRIu64 " bulk rebiases, %" PRIu64
	       " bulk revokes, %" PRIu64 " blocked calls",
	       totals.revocations, totals.bulk_rebiases, totals.bulk_revokes, waits);
	EXPECT_GT(waits, 0);
	if (has_bias(region))
		EXPECT_TRUE(totals.revocations && totals.bulk_rebiases && totals.bulk_revokes);
}

TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN("region_low_thresholds")
