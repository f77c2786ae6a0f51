// SPDX-License-Identifier: GPL-2.0
/* /proc/marklock/monitors: what it says, to whom, and at what size. */
#include <kselftest_harness.h>
#include <sched.h>
#include <sys/prctl.h>

#include "kmod/proc.h"

FIXTURE(monitors)
{
	marklock_region_t *region;
	marklock_t *lock; /* at offset 0x40 */
	char path[PATH_MAX];
	struct actor *holder, *other;
};

FIXTURE_SETUP(monitors)
{
	AWAIT(module_is_idle());
	ASSERT_EQ(0, prctl(PR_SET_NAME, "test"));
	scratch_path(self->path);
	ASSERT_EQ(0, marklock_region_open(self->path, PAGE, &self->region));
	self->lock = (marklock_t *)marklock_region_data(self->region) + 8;
	self->holder = actor_start(self->region, ACTOR_PROCESS);
	self->other = actor_start(self->region, ACTOR_PROCESS);
}

FIXTURE_TEARDOWN(monitors)
{
	unlink(self->path);
}

TEST_F(monitors, names_the_lock_and_everybody_at_it)
{
	struct actor *waiter = actor_start(self->region, ACTOR_THREAD);
	pid_t holder = actor_tid(self->holder), other = actor_tid(self->other);
	marklock_class_t *klass;

	ASSERT_EQ(0, marklock_class_open(self->region, "Table", &klass));
	ASSERT_EQ(0, marklock_init(self->lock, klass));
	ASSERT_EQ(0, marklock_set_name(self->lock, "orders"));
	ASSERT_EQ(0, actor_call(waiter, marklock_enter, self->lock));
	EXPECT_STREQ("", read_whole(MONITORS));
	block(waiter, marklock_wait, self->lock);
	ASSERT_EQ(0, actor_call(self->holder, marklock_enter, self->lock));
	block(self->other, marklock_enter, self->lock);

	EXPECT_TRUE(reads(MONITORS,
			  "monitor domain=* region=%s offset=0x40 name=orders class=Table parks=1 "
			  "waits=1 wakes=* blocked_ns=* contenders=1 waiters=1\n"
			  "  holder pid=%d tid=%d comm=test state=*\n"
			  "  contender pid=%d tid=%d comm=test state=* blocked_ns=*\n"
			  "  waiter pid=%d tid=%d comm=test state=* blocked_ns=*\n",
			  self->path, holder, holder, other, other, getpid(), actor_tid(waiter)));
	EXPECT_EQ(4, count_in(read_whole(MONITORS), "\n"));
}

TEST_F(monitors, holder_in_each_state_of_the_word)
{
	const enum marklock_state states[] = { MARKLOCK_BIASED, MARKLOCK_THIN, MARKLOCK_INFLATED };

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		prepare(self->lock + i, states[i]);
		ASSERT_EQ(0, actor_call(self->holder, marklock_enter, self->lock + i));
		ASSERT_EQ(states[i], info_of(self->lock + i).state);
		block(self->other, marklock_enter, self->lock + i);
		EXPECT_TRUE(reads(MONITORS, "*  holder pid=%d *", actor_tid(self->holder)));
		ASSERT_EQ(0, actor_call(self->holder, marklock_exit, self->lock + i));
		ASSERT_EQ(0, actor_result(self->other));
		EXPECT_STREQ("", read_whole(MONITORS));
	}
}

static int nap(marklock_t *lock __attribute__((unused)))
{
	return pause();
}

TEST_F(monitors, holder_runs_sleeps_or_is_stopped)
{
	ASSERT_EQ(0, marklock_enter(self->lock));
	block(self->other, marklock_enter, self->lock);
	EXPECT_TRUE(reads(MONITORS, "*  holder pid=%d tid=%d comm=test state=running *", getpid(),
			  gettid()));
	ASSERT_EQ(0, marklock_exit(self->lock));
	ASSERT_EQ(0, actor_result(self->other));

	block(self->holder, marklock_enter, self->lock);
	actor_begin(self->other, nap, NULL);
	AWAIT(reads(MONITORS, "*  holder * state=sleeping inherited=0\n  contender *"));
	actor_stop(self->other);
	EXPECT_TRUE(reads(MONITORS, "*  holder * state=stopped inherited=0\n  contender *"));
}

TEST_F(monitors, stopped_contender_stays_and_outlives_its_holder)
{
	ASSERT_EQ(0, actor_call(self->holder, marklock_enter, self->lock));
	block(self->other, marklock_enter, self->lock);
	actor_stop(self->other);
	EXPECT_TRUE(
		reads(MONITORS, "*  contender pid=%d * state=stopped *", actor_tid(self->other)));
	actor_kill(self->holder);
	EXPECT_TRUE(reads(MONITORS, "*\n  holder state=dead\n  contender *"));
}

TEST_F(monitors, time_blocked_runs_through_stops)
{
	uint64_t start = now_ns(), listed, last = 0;

	ASSERT_EQ(0, marklock_enter(self->lock));
	block(self->other, marklock_enter, self->lock);
	listed = now_ns();
	for (int round = 0; round < 3; round++) {
		uint64_t least, blocked;
		long parks;

		AWAIT(module_stat("monitors") == 1);
		actor_stop(self->other);
		parks = module_stat("parks");
		ASSERT_EQ(0, kill(actor_tid(self->other), SIGCONT));
		AWAIT(module_stat("parks") > parks);

		least = now_ns() - listed;
		blocked = blocked_for(actor_tid(self->other));
		ASSERT_GE(blocked, least);
		ASSERT_GE(blocked, last);
		ASSERT_LE(blocked, now_ns() - start);
		last = blocked;
	}
	EXPECT_TRUE(reads(MONITORS, "* parks=1 waits=0 wakes=* blocked_ns=[1-9]*"));
}

TEST_F(monitors, totals_outlast_a_lull)
{
	for (int round = 1; round <= 3; round++) {
		ASSERT_EQ(0, marklock_enter(self->lock));
		block(self->other, marklock_enter, self->lock);
		EXPECT_TRUE(reads(MONITORS, "* parks=%d *", round));
		ASSERT_EQ(0, marklock_exit(self->lock));
		ASSERT_EQ(0, actor_result(self->other));
		ASSERT_EQ(0, actor_call(self->other, marklock_exit, self->lock));
	}
}

TEST_F(monitors, class_lock_lies_before_the_data)
{
	marklock_class_t *klass;

	ASSERT_EQ(0, marklock_class_open(self->region, "Account", &klass));
	ASSERT_EQ(0, marklock_enter(marklock_class_lock(klass)));
	block(self->other, marklock_enter, marklock_class_lock(klass));
	EXPECT_TRUE(
		reads(MONITORS, "* offset=-0x* name= class=Account *  holder pid=%d *", getpid()));
}

/* The caller holds a private lock, for which another of its threads contends. */
static marklock_t *contend_in_private(const char *name)
{
	static marklock_t lock;

	require(!marklock_set_name(&lock, name) && !marklock_enter(&lock));
	require(actor_call(actor_start(NULL, ACTOR_THREAD), marklock_enter, &lock) == ENTERING);
	return &lock;
}

TEST(text_is_escaped)
{
	marklock_t *lock;

	AWAIT(module_is_idle());
	ASSERT_EQ(0, prctl(PR_SET_NAME, "a\n b=\\"));
	lock = contend_in_private("x y\nmonitor \033[2J\303\251");
	AWAIT(module_stat("monitors"));
	EXPECT_TRUE(reads(MONITORS,
			  "monitor domain=* process=%d offset=%p "
			  "name=x\\040y\\012monitor\\040\\033[[]2J\\303\\251 class= *"
			  " comm=a\\012\\040b\\075\\134 state=*",
			  getpid(), (void *)lock));
	EXPECT_EQ(3, count_in(read_whole(MONITORS), "\n"));
}

static void plant_as(uid_t user, gid_t group, bool dumpable, const char *name)
{
	long monitors = module_stat("monitors");

	if (!fork_child()) {
		require(!setgid(group) && !setuid(user));
		require(!prctl(PR_SET_DUMPABLE, dumpable) && !prctl(PR_SET_PDEATHSIG, SIGKILL));
		contend_in_private(name);
		pause();
	}
	AWAIT(reads(MONITORS, "* name=%s *", name) && module_stat("monitors") > monitors);
}

TEST(user_sees_only_their_own)
{
	pid_t reader;

	AWAIT(module_is_idle());
	plant_as(0, 0, true, "root");
	plant_as(NOBODY, NOBODY, true, "own");
	plant_as(NOBODY, 0, true, "other_group");
	plant_as(NOBODY, NOBODY, false, "once_privileged");
	plant_as(NOBODY - 1, NOBODY, true, "stranger");
	EXPECT_EQ(5, count_in(read_whole(MONITORS), "monitor "));

	reader = fork_child();
	if (!reader) {
		become(NOBODY);
		_exit(count_in(read_whole(MONITORS), "monitor ") != 1 ||
		      !reads(MONITORS, "* name=own *"));
	}
	EXPECT_EQ(0, child_status(reader));
}

TEST(ids_are_in_the_readers_namespace)
{
	atomic_int *verdict = shared_memory(sizeof(*verdict));
	pid_t init;

	AWAIT(module_is_idle());
	plant_as(0, 0, true, "outside");
	ASSERT_EQ(0, unshare(CLONE_NEWPID));
	init = fork();
	if (!init) {
		contend_in_private("inside");
		AWAIT(*read_whole(MONITORS));
		*verdict = count_in(read_whole(MONITORS), "monitor ") == 1 &&
					   reads(MONITORS,
						 "* process=1 *name=inside *"
						 "holder pid=1 tid=1 *contender pid=1 tid=2 *") ?
				   1 :
				   -1;
		pause();
	}
	AWAIT(*verdict);
	EXPECT_EQ(1, (int)*verdict);
	EXPECT_TRUE(reads(MONITORS, "* process=%d *name=inside *holder pid=%d *", init, init));
	kill(init, SIGKILL);
}

/* A read that took the fault would bring the page in, and could be made to wait for ever. */
TEST(reading_takes_no_fault_in_a_sleeper)
{
	unsigned char resident = 1;
	char *absent = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct marklock_park args = { .lock = LOCK,
				      .word = (uintptr_t)absent,
				      .name = 0xffffffff81000000,
				      .class_name = (uintptr_t)absent + PAGE - 4 };

	open_domain();
	sleeper_start(2, args, false);
	EXPECT_TRUE(reads(MONITORS, "* offset=0x40 name= class= * waiters=0\n  contender *"));
	ASSERT_EQ(0, mincore(absent, PAGE, &resident));
	EXPECT_EQ(0, resident);
}

TEST(priorities_and_their_lending)
{
	struct marklock_park lender = entering(LOCK, 2, 30);

	open_domain();
	contender(2, LOCK, 1);
	lender.flags = MARKLOCK_PARK_NO_SLEEP | MARKLOCK_PARK_NO_QUEUE;
	ASSERT_EQ(MARKLOCK_WOKE_CHANGED, result_of(sleeper_start(3, lender, true)));
	slot(3)->lending = gettid();
	slot(SELF)->boosts = 1 << MARKLOCK_BOOST_SHIFT | 30;
	EXPECT_TRUE(reads(MONITORS, "* parks=2 * contenders=2 waiters=0\n  holder * inherited=30\n"
				    "  contender * priority=30 lends=1\n"
				    "  contender * priority=0 lends=0\n"));

	slot(SELF)->boosts = 30;
	set_state(3, 0);
	EXPECT_TRUE(reads(MONITORS, "* contenders=1 waiters=0\n  holder * inherited=0\n*"));
}

#define CROWD 10000

static struct marklock_park alone(__u64 id)
{
	return entering(LOCK + 8 * id, id, 0);
}

FIXTURE(crowd){};

FIXTURE_SETUP(crowd)
{
	open_domain();
}

FIXTURE_TEARDOWN(crowd)
{
}

static uint64_t fastest_read_ns(void)
{
	uint64_t least = UINT64_MAX;

	for (int i = 0; i < 5; i++) {
		uint64_t start = now_ns(), took;

		read_whole(MONITORS);
		read_whole(DEADLOCKS);
		took = now_ns() - start;
		least = took < least ? took : least;
	}
	return least;
}

/* For 50 times as many, a linear read takes 50 times as long, and a quadratic one 2,500. */
TEST_F_TIMEOUT(crowd, ten_thousand_monitors_in_linear_time, 600)
{
	uint64_t few_ns, many_ns;

	crowd_start(2, CROWD / 50, alone);
	few_ns = fastest_read_ns();
	crowd_start(2 + CROWD / 50, CROWD - CROWD / 50, alone);
	many_ns = fastest_read_ns();
	TH_LOG("%ju us, then %ju us", (uintmax_t)few_ns / 1000, (uintmax_t)many_ns / 1000);
	EXPECT_LT(many_ns, 500 * few_ns);
	EXPECT_EQ(CROWD, count_in(read_whole(MONITORS), "monitor "));
	EXPECT_EQ(CROWD, count_in(read_whole(MONITORS), "  contender "));
	EXPECT_STREQ("", read_whole(DEADLOCKS));
}

TEST_HARNESS_MAIN
