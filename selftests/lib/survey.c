// SPDX-License-Identifier: GPL-2.0
/* marklock_survey(), marklock_list() and marklock_decode(). */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <marklock/domain.h>
#include <sys/mman.h>

#include "support/actor.h"
#include "support/support.h"

#define MANY 100000

struct claims {
	struct marklock_claim at[16];
	size_t count;
};

static int collect(const struct marklock_claim *claim, void *arg)
{
	struct claims *claims = arg;

	require(claims->count < ARRAY_SIZE(claims->at));
	claims->at[claims->count++] = *claim;
	return 0;
}

static struct claims claims_in(marklock_region_t *region)
{
	struct claims claims = {};

	require(!marklock_survey(region, collect, &claims));
	return claims;
}

static struct marklock_claim claim_by(const struct claims *claims, const struct actor *actor)
{
	for (size_t i = 0; i < claims->count; i++) {
		if (claims->at[i].thread.thread == actor_identity(actor))
			return claims->at[i];
	}
	require_failed(__FILE__, __LINE__, "the actor has a claim");
}

FIXTURE(survey)
{
	marklock_region_t *region;
	marklock_t *locks;
	int64_t first; /* the offset of the first lock */
	struct actor *a, *b, *c;
};

FIXTURE_VARIANT(survey)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(survey, private){ .shared = false };
FIXTURE_VARIANT_ADD(survey, region){ .shared = true };

FIXTURE_SETUP(survey)
{
	enum actor_kind kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;

	self->region = arena_open(variant->shared, MANY * sizeof(marklock_t), &self->locks);
	self->first = variant->shared ? 0 : (intptr_t)self->locks;
	self->a = actor_start(self->region, kind);
	self->b = actor_start(self->region, kind);
	self->c = actor_start(self->region, kind);
}

FIXTURE_TEARDOWN(survey)
{
}

TEST_F(survey, live_readers_have_claims_and_their_writer_only_contends)
{
	struct claims claims;

	ASSERT_EQ(0, actor_call(self->a, marklock_enter_shared, self->locks));
	ASSERT_EQ(0, actor_call(self->a, marklock_enter_shared, self->locks));
	ASSERT_EQ(0, actor_call(self->b, marklock_enter_shared, self->locks));
	ASSERT_EQ(ENTERING, actor_call(self->c, marklock_enter, self->locks));
	claims = claims_in(self->region);
	ASSERT_EQ(3, claims.count);
	EXPECT_EQ(MARKLOCK_READER, claim_by(&claims, self->a).role);
	EXPECT_EQ(2, claim_by(&claims, self->a).depth);
	EXPECT_EQ(self->first, claim_by(&claims, self->a).offset);
	EXPECT_EQ(MARKLOCK_READER, claim_by(&claims, self->b).role);
	EXPECT_EQ(MARKLOCK_CONTENDER, claim_by(&claims, self->c).role);
	EXPECT_TRUE(claim_by(&claims, self->c).closing);

	actor_kill(self->b);
	EXPECT_EQ(2, claims_in(self->region).count);
}

TEST(a_writer_that_died_while_it_waited_for_readers_is_no_holder)
{
	marklock_t *lock;
	marklock_region_t *region = arena_open(true, sizeof(*lock), &lock);
	struct actor *writer = actor_start(region, ACTOR_PROCESS);
	struct claims claims;

	ASSERT_EQ(0, marklock_enter_shared(lock));
	ASSERT_EQ(ENTERING, actor_call(writer, marklock_enter, lock));
	actor_kill(writer);
	claims = claims_in(region);
	ASSERT_EQ(2, claims.count);
	for (size_t i = 0; i < claims.count; i++) {
		EXPECT_EQ(claims.at[i].thread.alive ? MARKLOCK_READER : MARKLOCK_CONTENDER,
			  claims.at[i].role);
		EXPECT_FALSE(claims.at[i].closing);
	}
	EXPECT_EQ(0, info_of(lock).writer);
	EXPECT_EQ(0, info_of(lock).contenders);
}

TEST_F(survey, a_former_holder_has_no_claim_even_with_a_bias)
{
	ASSERT_EQ(0, actor_call(self->a, touch, self->locks));
	ASSERT_EQ(has_bias(self->region), info_of(self->locks).state == MARKLOCK_BIASED);
	EXPECT_EQ(0, claims_in(self->region).count);
	EXPECT_EQ(EINVAL, marklock_survey(self->region, NULL, NULL));
}

TEST_F(survey, a_hold_with_no_contender)
{
	marklock_t *lock = &self->locks[3];
	marklock_class_t *class;
	struct claims claims;

	ASSERT_EQ(0, marklock_class_open(self->region, "Account", &class));
	ASSERT_EQ(0, marklock_init(lock, class));
	ASSERT_EQ(0, marklock_set_name(lock, "savings"));
	ASSERT_EQ(0, actor_call(self->a, marklock_enter, lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_enter, lock));

	claims = claims_in(self->region);
	ASSERT_EQ(1, claims.count);
	EXPECT_EQ(MARKLOCK_HOLDER, claims.at->role);
	EXPECT_EQ(2, claims.at->depth);
	EXPECT_EQ(actor_tid(self->a), claims.at->thread.tid);
	EXPECT_TRUE(claims.at->thread.alive);
	EXPECT_EQ(self->first + 24, claims.at->offset);
	EXPECT_EQ((uintptr_t)lock, claims.at->address);
	EXPECT_EQ(variant->shared ? lock->word : 0, claims.at->word);
	EXPECT_STREQ("savings", claims.at->name);
	EXPECT_STREQ("Account", claims.at->class_name);
}

TEST_F(survey, a_waiter_becomes_a_contender)
{
	struct marklock_claim waiter, contender;
	uint64_t start = now_ns();
	struct claims claims;

	ASSERT_EQ(WAITING, actor_call(self->a, enter_and_wait, self->locks));
	ASSERT_EQ(0, actor_call(self->b, marklock_enter, self->locks));
	ASSERT_EQ(ENTERING, actor_call(self->c, marklock_enter, self->locks));

	claims = claims_in(self->region);
	ASSERT_EQ(3, claims.count);
	waiter = claim_by(&claims, self->a);
	contender = claim_by(&claims, self->c);
	EXPECT_EQ(MARKLOCK_WAITER, waiter.role);
	EXPECT_EQ(MARKLOCK_HOLDER, claim_by(&claims, self->b).role);
	EXPECT_EQ(MARKLOCK_CONTENDER, contender.role);
	EXPECT_LT(waiter.ticket, contender.ticket);
	EXPECT_GT(waiter.blocked_ns, contender.blocked_ns);
	EXPECT_GT(contender.blocked_ns, 0);
	EXPECT_LT(waiter.blocked_ns, now_ns() - start);

	ASSERT_EQ(0, actor_call(self->b, marklock_notify, self->locks));
	claims = claims_in(self->region);
	EXPECT_EQ(MARKLOCK_CONTENDER, claim_by(&claims, self->a).role);
}

TEST_F(survey, a_dead_holder_until_its_lock_is_recovered)
{
	pid_t tid = actor_tid(self->a);
	const marklock_thread_t slot_mask = MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS);
	marklock_thread_t slot = actor_identity(self->a) & slot_mask;
	struct claims claims;

	ASSERT_EQ(0, actor_call(self->a, marklock_enter, self->locks));
	actor_kill(self->a);
	for (int reused = 0; reused < 2; reused++) {
		claims = claims_in(self->region);
		ASSERT_EQ(1, claims.count);
		EXPECT_EQ(tid, claims.at->thread.tid);
		EXPECT_FALSE(claims.at->thread.alive);
		if (!reused)
			ASSERT_EQ(slot, actor_identity(actor_start(self->region, ACTOR_THREAD)) &
						slot_mask);
	}

	ASSERT_EQ(EOWNERDEAD, actor_call(self->b, marklock_enter, self->locks));
	claims = claims_in(self->region);
	ASSERT_EQ(1, claims.count);
	EXPECT_TRUE(claim_by(&claims, self->b).thread.alive);
}

struct census {
	int64_t first;
	unsigned char seen[MANY];
};

static int count_hold(const struct marklock_claim *claim, void *arg)
{
	struct census *census = arg;
	uint64_t index = (uint64_t)(claim->offset - census->first) / sizeof(marklock_t);

	require(index < MANY && claim->depth == 1 && claim->thread.alive);
	census->seen[index]++;
	return 0;
}

TEST_F(survey, each_of_many_holds_once)
{
	static struct census census;
	size_t held = 0;

	for (size_t count = MANY / 10; count <= MANY; count *= 10) {
		while (held < count)
			ASSERT_EQ(0, marklock_enter(&self->locks[held++]));
		memset(&census, 0, sizeof(census));
		census.first = self->first;
		ASSERT_EQ(0, marklock_survey(self->region, count_hold, &census));
		for (size_t i = 0; i < MANY; i++)
			ASSERT_EQ(i < held, census.seen[i]);
	}
}

static int stop(const struct marklock_claim *claim __attribute__((unused)), void *calls)
{
	++*(int *)calls;
	return -42;
}

TEST_F(survey, the_visitor_can_end_it)
{
	int calls = 0;

	for (int i = 0; i < 1000; i++)
		ASSERT_EQ(0, marklock_enter(&self->locks[i]));
	EXPECT_EQ(-42, marklock_survey(self->region, stop, &calls));
	EXPECT_EQ(1, calls);
}

static marklock_region_t *open_read_only(const char *path)
{
	const struct marklock_region_options options = { .read_only = true };
	marklock_region_t *region;

	require(!marklock_region_open_with(path, &options, &region));
	return region;
}

TEST(a_held_private_lock_may_be_gone)
{
	marklock_t *lock = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
				0);
	marklock_class_t *class;
	struct claims claims;

	ASSERT_EQ(0, marklock_class_open(NULL, "Account", &class));
	ASSERT_EQ(0, marklock_init(lock, class));
	ASSERT_EQ(0, marklock_enter(lock));
	ASSERT_EQ(0, munmap(lock, 4096));
	claims = claims_in(NULL);
	ASSERT_EQ(1, claims.count);
	EXPECT_EQ((uintptr_t)lock, claims.at->address);
	EXPECT_EQ(0, claims.at->word);
}

TEST(a_class_lock_lies_before_the_data)
{
	marklock_t *data, *lock;
	marklock_region_t *region = arena_open(true, 4096, &data);
	marklock_class_t *class;
	struct claims claims;

	ASSERT_EQ(0, marklock_class_open(region, "Account", &class));
	lock = marklock_class_lock(class);
	ASSERT_EQ(0, marklock_enter(lock));
	claims = claims_in(region);
	ASSERT_EQ(1, claims.count);
	EXPECT_LT(claims.at->offset, 0);
	EXPECT_EQ((uintptr_t)lock, claims.at->address);
	EXPECT_STREQ("Account", claims.at->class_name);
}

TEST(the_tables_of_a_programs_own_mapping_are_enough)
{
	struct marklock_region_options options = { .size = 4096, .data = shared_memory(4096) };
	marklock_t *lock = (marklock_t *)options.data + 1;
	marklock_region_t *region, *tables;
	struct actor *holder;
	struct claims claims;
	char path[PATH_MAX];

	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &region));
	holder = actor_start(region, ACTOR_PROCESS);
	tables = open_read_only(path);
	unlink(path);

	ASSERT_EQ(0, actor_call(holder, marklock_enter, lock));
	claims = claims_in(tables);
	ASSERT_EQ(1, claims.count);
	EXPECT_EQ(8, claim_by(&claims, holder).offset);
	EXPECT_EQ(0, claims.at->word);

	actor_kill(holder);
	EXPECT_FALSE(claims_in(tables).at->thread.alive);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(lock));
	claims = claims_in(tables);
	ASSERT_EQ(1, claims.count);
	EXPECT_EQ(gettid(), claims.at->thread.tid);
}

#define FEW 2000

static int check_claim(const struct marklock_claim *claim, void *count)
{
	require(claim->role <= MARKLOCK_WAITER && !claim->thread.alive);
	require(claim->offset % 8 == 0 && claim->offset < FEW * 8);
	require(memchr(claim->name, 0, sizeof(claim->name)));
	require(memchr(claim->class_name, 0, sizeof(claim->class_name)));
	require(memchr(claim->thread.command, 0, sizeof(claim->thread.command)));
	++*(size_t *)count;
	return 0;
}

/* A copy of a region in which the caller holds FEW locks. No vigil in it is marked. */
static uint64_t *copy_in_use(char path[PATH_MAX], size_t *size)
{
	const struct marklock_region_options options = { .size = FEW * sizeof(marklock_t),
							 .max_threads = 8,
							 .max_holds = 4096 };
	marklock_region_t *region;
	uint64_t *copy;
	int from, to;

	scratch_path(path);
	require(!marklock_region_open_with(path, &options, &region));
	for (marklock_t *locks = marklock_region_data(region), *at = locks; at < locks + FEW; at++)
		require(!marklock_set_name(at, "named") && !marklock_enter(at));

	from = open(path, O_RDONLY);
	require(from >= 0 && !unlink(path));
	to = open(path, O_RDWR | O_CREAT | O_EXCL, 0600);
	*size = (size_t)lseek(from, 0, SEEK_END);
	require(to >= 0 && !ftruncate(to, (off_t)*size));
	copy = mmap(NULL, *size, PROT_READ | PROT_WRITE, MAP_SHARED, to, 0);
	require(copy != MAP_FAILED && pread(from, copy, *size, 0) == (ssize_t)*size);
	return copy;
}

TEST(a_copy_has_dead_holders_and_damage_stays_in_bounds)
{
	uint64_t seed = setting_of("SEED", 1);
	size_t size, count = 0;
	char path[PATH_MAX];
	uint64_t *copy = copy_in_use(path, &size);
	marklock_region_t *region = open_read_only(path);

	unlink(path);
	ASSERT_EQ(0, marklock_survey(region, check_claim, &count));
	EXPECT_EQ(FEW, count);

	/* First only what is in use is damaged, a bit at a time, and then everything. */
	for (unsigned int round = 0; round < 60; round++) {
		for (size_t i = 0; i < size / sizeof(*copy); i++) {
			if (round < 50 && copy[i] && next_random(&seed) % 16 == 0)
				copy[i] ^= 1ULL << next_random(&seed) % 64;
			else if (round >= 50 && round < 59)
				copy[i] = (uint64_t)next_random(&seed) << round % 2 * 32 ^
					  next_random(&seed);
			else if (round == 59)
				copy[i] = UINT64_MAX;
		}
		ASSERT_EQ(0, marklock_survey(region, check_claim, &count));
	}
}

static int keep_only_listing(const struct marklock_listing *listing, void *arg)
{
	struct marklock_listing *kept = arg;

	require(!kept->offset);
	*kept = *listing;
	return 0;
}

/* Its offset is 0 if there is none. */
static struct marklock_listing only_listing(marklock_region_t *region)
{
	struct marklock_listing listing = {};

	require(!marklock_list(region, keep_only_listing, &listing));
	return listing;
}

TEST(an_unrecoverable_lock_is_listed_once_even_without_its_word)
{
	struct marklock_region_options options = { .size = 4096, .data = shared_memory(4096) };
	marklock_t *lock = (marklock_t *)options.data + 1;
	marklock_region_t *region, *tables;
	struct actor *victim;
	char path[PATH_MAX];

	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &region));
	options = (struct marklock_region_options){ .read_only = true };
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &tables) ?: unlink(path));
	EXPECT_EQ(EINVAL, marklock_list(NULL, keep_only_listing, NULL));
	EXPECT_EQ(EINVAL, marklock_list(region, NULL, NULL));

	victim = actor_start(region, ACTOR_THREAD);
	ASSERT_EQ(0, actor_call(victim, marklock_enter, lock));
	actor_end(victim);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(lock));
	EXPECT_EQ(0, only_listing(tables).offset);
	ASSERT_EQ(0, marklock_exit(lock));
	EXPECT_EQ(lock, only_listing(region).lock);
	EXPECT_EQ(NULL, only_listing(tables).lock);
	EXPECT_EQ(8, only_listing(tables).offset);

	ASSERT_EQ(0, marklock_set_name(lock, "orders"));
	EXPECT_TRUE(only_listing(tables).unrecoverable);
	ASSERT_EQ(0, marklock_reset(lock));
	EXPECT_FALSE(only_listing(tables).unrecoverable || only_listing(region).unrecoverable);
	EXPECT_EQ(0, strcmp("orders", only_listing(tables).name));
}

TEST(the_fields_of_a_word_are_its_bits)
{
	uint64_t seed = setting_of("SEED", 1);
	unsigned int states = 0;

	for (int i = 0; i < 20000; i++) {
		uint64_t word = (uint64_t)next_random(&seed) << 32 | next_random(&seed);
		struct marklock_fields fields;
		uint64_t rebuilt = 0;

		word = (word & INT64_MAX) >> next_random(&seed) % 64;
		if (marklock_decode(word, &fields))
			continue;
		for (unsigned int j = 0; j < fields.count; j++)
			rebuilt |= fields.field[j].value << fields.field[j].shift;
		ASSERT_EQ(word, rebuilt);
		states |= 1U << fields.state;
	}
	EXPECT_EQ((2U << MARKLOCK_MARKED) - 1, states);
}

TEST_HARNESS_MAIN
