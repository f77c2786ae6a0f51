// SPDX-License-Identifier: GPL-2.0
/* Inspection, descriptions, layouts and names. */
#include <kselftest_harness.h>
#include <sys/prctl.h>

#include "support/actor.h"
#include "support/support.h"

static char text[2048];

#define EXPECT_TEXT(part)                   \
	EXPECT_NE(NULL, strstr(text, part)) \
	TH_LOG("the text was:\n%s", text)

static const char *describe(const marklock_t *lock)
{
	require(!marklock_describe(lock, text, sizeof(text)));
	return text;
}

FIXTURE(inspect)
{
	marklock_region_t *region;
	marklock_t *lock;
	struct actor *a, *b;
};

FIXTURE_VARIANT(inspect)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(inspect, private){ .shared = false };
FIXTURE_VARIANT_ADD(inspect, region){ .shared = true };

FIXTURE_SETUP(inspect)
{
	enum actor_kind kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;

	prctl(PR_SET_NAME, "in\033spect");
	self->region = arena_open(variant->shared, 4096, &self->lock);
	self->a = actor_start(self->region, kind);
	self->b = actor_start(self->region, kind);
}

FIXTURE_TEARDOWN(inspect)
{
}

TEST_F(inspect, live_readers_are_counted_and_their_writer_is_no_owner)
{
	struct marklock_info info;

	ASSERT_EQ(0, marklock_enter_shared(self->lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_enter_shared, self->lock));
	EXPECT_STREQ("inflated, 2 reading", describe(self->lock));
	ASSERT_EQ(0, marklock_layout(self->lock, text, sizeof(text)));
	EXPECT_TEXT("open to readers");
	EXPECT_TEXT(variant->shared ? " in a region" : " in private memory");

	ASSERT_EQ(ENTERING, actor_call(self->b, marklock_enter, self->lock));
	actor_kill(self->a);
	info = info_of(self->lock);
	EXPECT_EQ(1, info.readers);
	EXPECT_EQ(0, info.owner.thread);
	EXPECT_EQ(0, info.depth);
	EXPECT_EQ(1, info.contenders);
	EXPECT_EQ(actor_identity(self->b), info.writer);
	describe(self->lock);
	EXPECT_TEXT("1 reading, closing for thread 0x");

	ASSERT_EQ(0, marklock_exit_shared(self->lock));
	ASSERT_EQ(0, actor_result(self->b));
	info = info_of(self->lock);
	EXPECT_EQ(actor_identity(self->b), info.owner.thread);
	EXPECT_EQ(0, info.writer);
	EXPECT_EQ(0, info.readers);
}

TEST_F(inspect, a_hold_in_both_modes_has_the_levels_of_both)
{
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(0, marklock_enter_shared(self->lock));
	ASSERT_EQ(0, marklock_enter_shared(self->lock));
	EXPECT_EQ(3, info_of(self->lock).depth);
	EXPECT_EQ(2, info_of(self->lock).shared_depth);
	EXPECT_EQ(0, info_of(self->lock).readers);
	describe(self->lock);
	EXPECT_TEXT(", depth 3 (2 shared)");
}

TEST_F(inspect, fresh)
{
	struct marklock_info info = info_of(self->lock);

	EXPECT_EQ(MARKLOCK_ANONYMOUS, info.state);
	EXPECT_EQ(0, info.word | info.owner.thread | info.last_dead.thread);
	EXPECT_EQ(0, info.depth | info.contenders | info.waiters);
	EXPECT_EQ(0, info.hash | info.age | info.epoch);
	EXPECT_FALSE(info.inconsistent || info.unrecoverable || *info.name || *info.class_name);
	EXPECT_STREQ("anonymous", describe(self->lock));
	EXPECT_EQ(0, self->lock->word);
}

TEST_F(inspect, holder)
{
	bool bias = has_bias(self->region);
	struct marklock_info info;

	ASSERT_EQ(0, actor_call(self->a, marklock_enter, self->lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_enter, self->lock));
	info = info_of(self->lock);
	EXPECT_EQ(self->lock->word, info.word);
	EXPECT_EQ(bias ? MARKLOCK_BIASED : MARKLOCK_THIN, info.state);
	EXPECT_EQ(actor_identity(self->a), info.owner.thread);
	EXPECT_EQ(variant->shared ? actor_tid(self->a) : getpid(), info.owner.pid);
	EXPECT_EQ(actor_tid(self->a), info.owner.tid);
	EXPECT_STREQ("in\033spect", info.owner.command);
	EXPECT_TRUE(info.owner.alive);
	EXPECT_EQ(2, info.depth);
	describe(self->lock);
	EXPECT_TEXT("\"in\\033spect\", depth 2");

	ASSERT_EQ(0, actor_call(self->a, marklock_exit, self->lock));
	ASSERT_EQ(0, actor_call(self->a, marklock_exit, self->lock));
	EXPECT_EQ(0, info_of(self->lock).depth);
	EXPECT_EQ(bias ? actor_identity(self->a) : 0, info_of(self->lock).owner.thread);
	EXPECT_EQ(0, stats_of(self->region).barriers);
}

TEST_F(inspect, queues_hash_and_age)
{
	struct marklock_info info;
	uint32_t hash;

	ASSERT_EQ(0, marklock_grow_older(self->lock, NULL) ?: marklock_hash(self->lock, &hash));
	ASSERT_EQ(WAITING, actor_call(self->a, enter_and_wait, self->lock));
	ASSERT_EQ(0, marklock_enter(self->lock));
	ASSERT_EQ(ENTERING, actor_call(self->b, touch, self->lock));
	info = info_of(self->lock);
	EXPECT_EQ(MARKLOCK_INFLATED, info.state);
	EXPECT_EQ(hash, info.hash);
	EXPECT_EQ(1, info.age);
	describe(self->lock);
	EXPECT_TEXT("depth 1, 1 entering, 1 waiting, hash 0x");

	ASSERT_EQ(0, marklock_notify(self->lock));
	EXPECT_EQ(2, info_of(self->lock).contenders);
	EXPECT_EQ(0, info_of(self->lock).waiters);
}

TEST_F(inspect, death_and_recovery)
{
	marklock_thread_t dead = actor_identity(self->a);
	pid_t tid = actor_tid(self->a);
	struct marklock_info info;

	ASSERT_EQ(0, actor_call(self->a, marklock_enter, self->lock));
	actor_kill(self->a);
	info = info_of(self->lock);
	EXPECT_EQ(dead, info.owner.thread);
	EXPECT_FALSE(info.owner.alive);
	EXPECT_EQ(0, info.last_dead.thread);
	describe(self->lock);
	EXPECT_TEXT("(dead), depth 1");

	ASSERT_EQ(EOWNERDEAD, marklock_enter(self->lock));
	info = info_of(self->lock);
	EXPECT_TRUE(info.inconsistent && !info.unrecoverable);
	EXPECT_EQ(dead, info.last_dead.thread);
	EXPECT_EQ(tid, info.last_dead.tid);
	EXPECT_FALSE(info.last_dead.alive);
	EXPECT_EQ(0, info_of(self->lock + 1).last_dead.thread);

	ASSERT_EQ(0, marklock_exit(self->lock));
	describe(self->lock);
	EXPECT_TEXT("inflated, unrecoverable, recovered from pid");
}

TEST_F(inspect, names)
{
	char name[sizeof(info_of(NULL).name) + 1] = "";

	ASSERT_EQ(0, marklock_set_name(self->lock, "a\"b\\c\n\xff%s"));
	EXPECT_STREQ("\"a\\\"b\\\\c\\012\\377%s\": anonymous", describe(self->lock));
	EXPECT_STREQ("anonymous", describe(self->lock + 1));

	memset(name, 'x', sizeof(name) - 2);
	ASSERT_EQ(0, marklock_set_name(self->lock, name));
	EXPECT_EQ(0, strcmp(name, info_of(self->lock).name));
	name[sizeof(name) - 2] = 'x';
	EXPECT_EQ(ENAMETOOLONG, marklock_set_name(self->lock, name));
	ASSERT_EQ(0, marklock_set_name(self->lock, NULL));
	EXPECT_STREQ("anonymous", describe(self->lock));
}

TEST_F(inspect, layout)
{
	self->lock->word = 0x1234567800000019;
	ASSERT_EQ(0, marklock_layout(self->lock, text, sizeof(text)));
	EXPECT_STREQ("unlocked, hash 0x12345678, age 3\n"
		     "  OFFSET  SIZE  BYTES        BITS\n"
		     "       0     4  19 00 00 00  00011001 00000000 00000000 00000000\n"
		     "       4     4  78 56 34 12  01111000 01010110 00110100 00010010\n"
		     "  BITS    FIELD      VALUE                            MEANING\n"
		     "   2..0   tag        001                              unlocked\n"
		     "   6..3   age        0011                             3\n"
		     "  62..32  hash       0010010001101000101011001111000  0x12345678\n",
		     text);

	ASSERT_EQ(0, marklock_mark(self->lock, (void *)0x1000));
	EXPECT_EQ(MARKLOCK_MARKED, info_of(self->lock).state);
	ASSERT_EQ(0, marklock_layout(self->lock, text, sizeof(text)));
	EXPECT_TEXT("forwardee  0x1000");
}

TEST_F(inspect, short_buffers)
{
	int (*const calls[])(const marklock_t *, char *, size_t) = { marklock_describe,
								     marklock_layout };
	char cut[sizeof(text)];

	ASSERT_EQ(0, marklock_enter(self->lock));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		ASSERT_EQ(0, calls[i](self->lock, text, sizeof(text)));
		EXPECT_EQ(ERANGE, calls[i](self->lock, NULL, 0));
		for (size_t size = 1; size <= strlen(text) + 1; size++) {
			memset(cut, '#', sizeof(cut));
			ASSERT_EQ(size > strlen(text) ? 0 : ERANGE,
				  calls[i](self->lock, cut, size));
			ASSERT_TRUE(!memcmp(cut, text, size - 1) && !cut[size - 1] &&
				    cut[size] == '#');
		}
	}
}

TEST_F(inspect, what_is_no_lock)
{
	struct marklock_info info;

	EXPECT_EQ(EINVAL, marklock_inspect(NULL, &info));
	EXPECT_EQ(EINVAL, marklock_inspect((void *)((char *)self->lock + 4), &info));
	self->lock->word = 7;
	EXPECT_EQ(EINVAL, marklock_describe(self->lock, text, sizeof(text)));
	EXPECT_STREQ("", text);
	EXPECT_STREQ("unknown", marklock_state_name(MARKLOCK_MARKED + 1));
}

TEST(class_and_epoch_of_a_held_bias)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);
	marklock_t held, handed;
	marklock_class_t *klass;

	ASSERT_EQ(0, marklock_set("rebias_threshold", "1"));
	ASSERT_EQ(0, marklock_class_open(NULL, "A\tB", &klass));
	ASSERT_EQ(0, marklock_init(&held, klass) ?: marklock_init(&handed, klass));
	ASSERT_EQ(0, marklock_enter(&held) ?: touch(&handed));
	ASSERT_EQ(0, actor_call(other, touch, &handed));
	EXPECT_EQ(1, info_of(&held).epoch);
	describe(&held);
	EXPECT_TEXT("depth 1, class \"A\\011B\", epoch 1");
}

TEST(read_only_region)
{
	struct marklock_region_options options = { .read_only = true };
	marklock_region_t *region, *view;
	struct actor *holder, *waiter;
	marklock_t *lock, *seen;
	char path[PATH_MAX];

	scratch_path(path);
	ASSERT_EQ(0, marklock_region_open(path, sizeof(*lock), &region));
	lock = marklock_region_data(region);
	holder = actor_start(region, ACTOR_PROCESS);
	waiter = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, marklock_set_name(lock, "ledger"));
	ASSERT_EQ(WAITING, actor_call(waiter, enter_and_wait, lock));
	ASSERT_EQ(0, actor_call(holder, marklock_enter, lock));
	ASSERT_EQ(0, marklock_region_close(region));
	ASSERT_EQ(0, marklock_region_open_with(path, &options, &view));
	unlink(path);

	seen = marklock_region_data(view);
	EXPECT_EQ(actor_identity(holder), info_of(seen).owner.thread);
	describe(seen);
	EXPECT_TEXT("\"ledger\": inflated, held by pid");
	EXPECT_TEXT("\", depth 1, 1 waiting");
	EXPECT_NE(0, marklock_try_enter(seen));
	EXPECT_NE(0, marklock_set_name(seen, "other"));
	EXPECT_NE(0, marklock_mark(seen, NULL));

	actor_kill(waiter);
	actor_kill(holder);
	EXPECT_FALSE(info_of(seen).owner.alive);
	EXPECT_EQ(0, info_of(seen).waiters);
	EXPECT_EQ(0, marklock_region_close(view));
}

TEST_HARNESS_MAIN
