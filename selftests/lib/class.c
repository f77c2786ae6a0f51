// SPDX-License-Identifier: GPL-2.0
/* Classes, their bulk operations, and what many locks cost. */
#include <kselftest_harness.h>

#include "support/actor.h"
#include "support/region_bias.h"

#define REBIAS_AT 20
#define REVOKE_AT 40
#define MILLION	  1000000

static size_t batch;
static uint64_t *fake_ms; /* shared, since the process that revokes reads the clock */

static uint64_t fake_clock(void)
{
	return *fake_ms;
}

/* One call site, which is what picks the class of a lock that has none. */
__attribute__((noinline)) static int touch_batch(marklock_t *locks)
{
	int err = 0;

	for (size_t i = 0; !err && i < batch; i++)
		err = marklock_enter(&locks[i]) ?: marklock_exit(&locks[i]);
	return err;
}

static marklock_class_t *class_named(marklock_region_t *region, const char *name)
{
	marklock_class_t *klass = NULL;

	require(!marklock_class_open(region, name, &klass));
	return klass;
}

struct stage {
	marklock_region_t *region;
	marklock_class_t *klass;
	marklock_t *locks;
	struct actor *other; /* a process, in a region */
	bool bias;
};

static void set_stage(struct stage *stage, bool shared)
{
	fake_ms = shared_memory(sizeof(*fake_ms));
	marklock_set_clock(fake_clock);
	stage->region = arena_open(shared, (MILLION + 8) * sizeof(marklock_t), &stage->locks);
	stage->klass = class_named(stage->region, "Thing");
	stage->bias = has_bias(stage->region);
	stage->other = actor_start(stage->region, shared ? ACTOR_PROCESS : ACTOR_THREAD);
}

FIXTURE(classes)
{
	struct stage stage;
};

FIXTURE_VARIANT(classes)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(classes, private){ .shared = false };
FIXTURE_VARIANT_ADD(classes, region){ .shared = true };

FIXTURE_SETUP(classes)
{
	set_stage(&self->stage, variant->shared);
}

FIXTURE_TEARDOWN(classes)
{
}

/* For cases that mean nothing without a bias. */
FIXTURE(biases)
{
	struct stage stage;
};

FIXTURE_VARIANT(biases)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(biases, private){ .shared = false };
FIXTURE_VARIANT_ADD(biases, biased_region){ .shared = true };

FIXTURE_SETUP(biases)
{
	set_stage(&self->stage, variant->shared);
	ASSERT_TRUE(self->stage.bias);
}

FIXTURE_TEARDOWN(biases)
{
}

static void make(struct stage *stage, marklock_t *locks, size_t count)
{
	for (size_t i = 0; i < count; i++)
		require(!marklock_init(&locks[i], stage->klass));
	batch = count;
	require(!touch_batch(locks));
}

/* Cause @count revocations, on new objects at the end of the arena. */
static void revoke_some(struct stage *stage, int count)
{
	while (count--) {
		make(stage, &stage->locks[MILLION], 1);
		actor_begin(stage->other, touch, &stage->locks[MILLION]);
		require(!actor_result(stage->other));
	}
}

static void hand_over(marklock_region_t *region, marklock_t *locks, size_t count)
{
	struct actor *taker;

	batch = count;
	taker = actor_start(region, region ? ACTOR_PROCESS : ACTOR_THREAD);
	require(!actor_call(taker, touch_batch, locks));
	actor_end(taker);
}

TEST_F(classes, found_by_name)
{
	EXPECT_EQ(self->stage.klass, class_named(self->stage.region, "Thing"));
	EXPECT_NE(self->stage.klass, class_named(self->stage.region, "thing"));
	EXPECT_NE(self->stage.klass, class_named(self->stage.region, "Thin"));

	self->stage.locks->word = ~0ULL;
	ASSERT_EQ(0, marklock_init(self->stage.locks, self->stage.klass));
	EXPECT_EQ(self->stage.bias ? MARKLOCK_ANONYMOUS : MARKLOCK_UNLOCKED,
		  info_of(self->stage.locks).state);
	EXPECT_EQ(0,
		  strcmp(self->stage.bias ? "Thing" : "", info_of(self->stage.locks).class_name));
}

TEST_F(classes, bad_arguments)
{
	char name[sizeof(info_of(NULL).class_name) + 1] = "";
	marklock_class_t *klass;
	marklock_t *elsewhere;

	EXPECT_EQ(EINVAL, marklock_class_open(self->stage.region, NULL, &klass));
	EXPECT_EQ(EINVAL, marklock_class_open(self->stage.region, "", &klass));
	memset(name, 'x', sizeof(name) - 2);
	EXPECT_EQ(0, marklock_class_open(self->stage.region, name, &klass));
	name[sizeof(name) - 2] = 'x';
	EXPECT_EQ(ENAMETOOLONG, marklock_class_open(self->stage.region, name, &klass));

	EXPECT_EQ(EINVAL, marklock_init(self->stage.locks, NULL));
	arena_open(!variant->shared, sizeof(*elsewhere), &elsewhere);
	EXPECT_EQ(EXDEV, marklock_init(elsewhere, self->stage.klass));
	EXPECT_EQ(0, elsewhere->word);
}

TEST_F(classes, class_lock_is_independent)
{
	marklock_t *lock = marklock_class_lock(self->stage.klass);

	make(&self->stage, self->stage.locks, 1);
	ASSERT_EQ(0, marklock_enter(lock));
	EXPECT_EQ(0, actor_call(self->stage.other, touch, self->stage.locks));
	EXPECT_EQ(0, actor_call(self->stage.other, touch,
				marklock_class_lock(class_named(self->stage.region, "Other"))));
	ASSERT_EQ(ENTERING, actor_call(self->stage.other, touch, lock));
	ASSERT_EQ(0, marklock_exit(lock));
	EXPECT_EQ(0, actor_result(self->stage.other));
}

/* A region without the module has no bias, and so must pay nothing at all. */
TEST_F(classes, each_bulk_operation_costs_one_barrier)
{
	bool module = !strcmp(marklock_region_backend(self->stage.region), "module");
	const size_t count = 20000;

	for (int revoking = 0; revoking < 2; revoking++) {
		struct marklock_stats before, after;
		long handshakes;

		make(&self->stage, self->stage.locks, count);
		revoke_some(&self->stage, REBIAS_AT - 1);
		before = stats_of(self->stage.region);
		handshakes = module ? module_stat("domain_handshakes") : 0;
		hand_over(self->stage.region, self->stage.locks, count);
		after = stats_of(self->stage.region);

		EXPECT_EQ(self->stage.bias, after.barriers - before.barriers);
		EXPECT_EQ(self->stage.bias && !revoking,
			  after.bulk_rebiases - before.bulk_rebiases);
		EXPECT_EQ(self->stage.bias && revoking, after.bulk_revokes - before.bulk_revokes);
		EXPECT_EQ(module, module ? module_stat("domain_handshakes") - handshakes : 0);
		EXPECT_EQ(self->stage.bias && !revoking ? MARKLOCK_BIASED : MARKLOCK_UNLOCKED,
			  info_of(&self->stage.locks[count - 1]).state);
	}
}

/* A slot has one place for the biases of all classes whose numbers agree in their low bits. */
TEST_F(biases, a_remembered_bias_ends_with_its_epoch_and_serves_no_other_class)
{
	marklock_t *lock = &self->stage.locks[0], *twin = &self->stage.locks[1];
	marklock_class_t *klass = NULL;
	char name[16];

	for (unsigned int i = 0; i < MARKLOCK_BIASES; i++) {
		snprintf(name, sizeof(name), "Other%u", i);
		klass = class_named(self->stage.region, name);
	}
	ASSERT_EQ(0, marklock_init(twin, klass));
	make(&self->stage, lock, 1);
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, touch(lock) ?: touch(twin));
	for (int i = 0; i < 200; i++)
		ASSERT_EQ(0, touch(lock));

	revoke_some(&self->stage, REBIAS_AT);
	ASSERT_EQ(0, touch(lock));
	EXPECT_EQ(1, marklock_word_epoch(lock->word));
	ASSERT_EQ(0, marklock_enter(twin));
	EXPECT_EQ(0, marklock_word_epoch(twin->word));
	EXPECT_EQ(EBUSY, actor_call(self->stage.other, marklock_try_enter, twin));
}

TEST_F(biases, a_hold_outlasts_both_bulk_operations)
{
	make(&self->stage, self->stage.locks, 2);
	ASSERT_EQ(0, marklock_enter(&self->stage.locks[0]));
	ASSERT_EQ(0, marklock_enter(&self->stage.locks[1]));
	for (int i = 0; i < 2; i++) {
		revoke_some(&self->stage, REBIAS_AT);
		ASSERT_EQ(1, i ? stats_of(self->stage.region).bulk_revokes :
				 stats_of(self->stage.region).bulk_rebiases);
		EXPECT_EQ(EBUSY,
			  actor_call(self->stage.other, marklock_try_enter, &self->stage.locks[i]));
		EXPECT_EQ(0, marklock_exit(&self->stage.locks[i]));
		EXPECT_EQ(0, actor_call(self->stage.other, touch, &self->stage.locks[i]));
	}
}

TEST_F(biases, other_classes_keep_their_bias)
{
	ASSERT_EQ(0, marklock_init(self->stage.locks, class_named(self->stage.region, "Other")));
	revoke_some(&self->stage, REVOKE_AT);
	ASSERT_EQ(1, stats_of(self->stage.region).bulk_revokes);
	ASSERT_EQ(0, marklock_enter(self->stage.locks));
	EXPECT_EQ(MARKLOCK_BIASED, info_of(self->stage.locks).state);
	EXPECT_EQ(0, info_of(self->stage.locks).epoch);
}

TEST_F(biases, count_decays_after_25_seconds)
{
	revoke_some(&self->stage, REVOKE_AT - 1);
	*fake_ms += 25000;
	revoke_some(&self->stage, REBIAS_AT);
	EXPECT_EQ(2, stats_of(self->stage.region).bulk_rebiases);
	EXPECT_EQ(0, stats_of(self->stage.region).bulk_revokes);

	*fake_ms += 24999;
	revoke_some(&self->stage, REVOKE_AT - REBIAS_AT);
	EXPECT_EQ(1, stats_of(self->stage.region).bulk_revokes);
}

TEST_F(biases, a_million_handed_over)
{
	make(&self->stage, self->stage.locks, MILLION);
	hand_over(self->stage.region, self->stage.locks, MILLION);
	EXPECT_EQ(1, stats_of(self->stage.region).bulk_rebiases);
	EXPECT_GE(REBIAS_AT, stats_of(self->stage.region).barriers);
	EXPECT_EQ(0, stats_of(self->stage.region).inflations);
}

TEST_F(biases, a_million_with_no_class_handed_over_and_back)
{
	marklock_t *old = &self->stage.locks[MILLION], *new = old + 1;

	ASSERT_EQ(0, touch(old));
	batch = MILLION;
	ASSERT_EQ(0, touch_batch(self->stage.locks));
	hand_over(self->stage.region, self->stage.locks, MILLION);
	ASSERT_EQ(0, touch_batch(self->stage.locks));

	for (marklock_t *lock = old; lock <= new; lock++) {
		ASSERT_EQ(0, marklock_enter(lock));
		EXPECT_TRUE(info_of(lock).state == MARKLOCK_BIASED ||
			    info_of(lock).state == MARKLOCK_THIN);
	}
	EXPECT_GE(REVOKE_AT, stats_of(self->stage.region).barriers);
	EXPECT_EQ(0, stats_of(self->stage.region).inflations);
}

TEST(shared_by_name_between_processes)
{
	marklock_region_t *region;
	marklock_t *lock;
	char path[PATH_MAX];
	pid_t child;

	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open(path, sizeof(*lock), &region));
	child = fork_child();
	if (!child) {
		require(!marklock_region_close(region) && !marklock_region_open(path, 0, &region));
		class_named(region, "First");
		_exit(marklock_enter(marklock_class_lock(class_named(region, "Second"))));
	}
	EXPECT_EQ(0, child_status(child));
	unlink(path);

	lock = marklock_class_lock(class_named(region, "Second"));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(lock));
	EXPECT_EQ(0, marklock_enter(marklock_class_lock(class_named(region, "First"))));
}

TEST(limit_on_classes)
{
	struct marklock_region_options options = { .size = 8, .max_classes = 2 };
	marklock_class_t *first, *klass;
	marklock_region_t *region;

	ASSERT_EQ(0, marklock_region_open_with(NULL, &options, &region));
	first = class_named(region, "a");
	class_named(region, "b");
	EXPECT_EQ(EAGAIN, marklock_class_open(region, "c", &klass));
	EXPECT_NE(NULL, strstr(marklock_error(), "limit of 2"));
	EXPECT_EQ(first, class_named(region, "a"));
}

static long resident_kib(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];

	require(file && fgets(line, sizeof(line), file));
	fclose(file);
	return strtol(strchr(line, ' '), NULL, 10) * (getpagesize() / 1024);
}

/* Ten million, except with the module, whose tests run in an emulator. */
TEST(inflated_locks_cost_only_their_words)
{
	const size_t count = strcmp(marklock_backend(), "module") ? 10 * MILLION : MILLION / 2;
	marklock_t *locks;
	long before;

	arena_open(false, count * sizeof(*locks), &locks);
	memset(locks, 0, count * sizeof(*locks));
	ASSERT_EQ(0, marklock_set("always_inflate", "on"));
	ASSERT_EQ(0, touch(locks));
	before = resident_kib();

	batch = count;
	ASSERT_EQ(0, touch_batch(locks));
	EXPECT_EQ(count, stats_of(NULL).inflations);
	EXPECT_EQ(MARKLOCK_INFLATED, info_of(&locks[count - 1]).state);
	/* The kernel's count is approximate. */
	EXPECT_GT(512, resident_kib() - before);
}

TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN("biased_region")
