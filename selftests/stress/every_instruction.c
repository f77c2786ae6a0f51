// SPDX-License-Identifier: GPL-2.0
/*
 * Kill, stop or exec a process at each instruction of each path, and check on the survivors.
 *
 * A first run single-steps the victim through its part and lists the instructions. Then the scene
 * is played again for each of them, with a breakpoint there. STRIDE=n takes every nth. The default
 * takes them all for a kill on a short path, and a seeded sample where that would be slow.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <marklock/record.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/syscall.h>

#include "base/tuning.h"
#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/region_bias.h"
#include "support/step.h"
#include "support/steppable_clock.h"
#include "support/support.h"

#define MAX_POINTS 20000
#define MAX_VISITS 2 /* of one instruction, in a loop or a function that is called again */
#define BALLAST	   600

_Static_assert(BALLAST > MARKLOCK_RECORDS, "the ballast takes every place for a record");

enum fate {
	KILL,
	STOP,
	EXEC
};

struct stage {
	marklock_t lock;
	marklock_t bystander; /* of the same class */
	marklock_t ballast[BALLAST];
	volatile bool torn;
	volatile bool ready; /* what waiters wait for */
	_Atomic marklock_thread_t victim;
	atomic_bool involved; /* from before its enter until after its exit */
	atomic_int repairs;
};

struct scene {
	void (*before)(void);  /* in the test, before the victim starts */
	void (*warm_up)(void); /* in the victim */
	void (*behind)(void);  /* in the test, when the victim is about to play */
	void (*part)(void);    /* in the victim, step by step */
	void (*cue)(void);     /* in the test, once the victim is blocked or has met its fate */
	bool starts_torn;
	bool only_reads;	   /* so its death costs no repair */
	enum marklock_state state; /* of the lock after the warm-up, if that matters */
	bool (*has_happened)(const struct marklock_stats *before); /* what the scene is named for */
};

static const struct scene *scene;
static marklock_region_t *region;
static marklock_class_t *class;
static struct stage *stage;
static struct actor *others[2], *stagehand;
static char path[PATH_MAX];
static bool cued;

/* The test's whole point: torn data is never handed over in silence. */
static void acquired(int err)
{
	require(err == EOWNERDEAD || (!err && !stage->torn));
	if (err) {
		stage->repairs++;
		stage->torn = false;
		require(!marklock_consistent(&stage->lock));
	}
}

static void update_and_exit(void)
{
	stage->torn = true;
	stage->torn = false;
	require(!marklock_exit(&stage->lock));
}

static int visit(marklock_t *lock)
{
	acquired(marklock_enter(lock));
	update_and_exit();
	return 0;
}

static void look_and_exit(void)
{
	require(!stage->torn && !marklock_exit_shared(&stage->lock));
}

static int look(marklock_t *lock)
{
	acquired(marklock_enter_shared(lock));
	look_and_exit();
	return 0;
}

static int change_modes(marklock_t *lock)
{
	acquired(marklock_enter_shared(lock));
	require(!marklock_try_upgrade(lock));
	stage->torn = true;
	stage->torn = false;
	require(!marklock_downgrade(lock));
	look_and_exit();
	return 0;
}

/* One notify must reach every waiter, since each passes it on. */
static int await_ready(marklock_t *lock)
{
	acquired(marklock_enter(lock));
	while (!stage->ready)
		acquired(marklock_wait(lock));
	require(!marklock_notify(lock));
	update_and_exit();
	return 0;
}

static int announce(marklock_t *lock)
{
	acquired(marklock_enter(lock));
	stage->torn = true;
	if (!stage->ready) {
		stage->ready = true;
		require(!marklock_notify(lock));
	}
	update_and_exit();
	return 0;
}

static void join(void)
{
	marklock_thread_t self;

	require(!marklock_self(region, &self) && !marklock_depth(&stage->lock));
	stage->victim = self;
}

static void play(actor_fn *fn)
{
	stage->involved = true;
	fn(&stage->lock);
	stage->involved = false;
}

static void play_visit(void)
{
	play(visit);
}

static void play_look(void)
{
	play(look);
}

static void play_modes(void)
{
	play(change_modes);
}

static void play_exit_shared(void)
{
	look_and_exit();
	stage->involved = false;
}

static void play_wait(void)
{
	play(await_ready);
}

static void play_notify(void)
{
	play(announce);
}

static void play_exit(void)
{
	update_and_exit();
	stage->involved = false;
}

static void play_join_and_visit(void)
{
	join();
	play_visit();
}

static void play_open_and_close(void)
{
	marklock_region_t *other;

	require(!marklock_region_open(path, 4096, &other) && !marklock_region_close(other));
}

static void join_and_visit(void)
{
	join();
	visit(&stage->lock);
}

static void join_and_hold(void)
{
	join();
	stage->involved = true;
	require(!marklock_enter(&stage->lock));
}

static void join_and_read(void)
{
	join();
	stage->involved = true;
	require(!marklock_enter_shared(&stage->lock));
}

static void join_and_lease(void)
{
	join();
	require(!lease(&stage->lock));
}

/* Its next enter is the one that takes the lease. */
static void join_and_earn_lease(void)
{
	join();
	while (!(stage->lock.low & MARKLOCK_STREAK))
		require(!touch(&stage->lock));
	for (unsigned int i = 0; i < ML_STREAK; i++)
		require(!touch(&stage->lock));
}

static void join_and_hold_by_lease(void)
{
	join_and_lease();
	join_and_hold();
}

static void join_and_fill_records(void)
{
	join();
	for (int i = 0; i < BALLAST; i++)
		require(!marklock_enter(&stage->ballast[i]));
}

static void make_thin(void)
{
	prepare(&stage->lock, MARKLOCK_THIN);
}

static void make_unbiased(void)
{
	unbias(&stage->lock);
}

static void make_inflated(void)
{
	prepare(&stage->lock, MARKLOCK_INFLATED);
}

static void bias_to_another(void)
{
	require(!actor_call(others[0], touch, &stage->lock));
	require(!actor_call(others[0], touch, &stage->bystander));
}

static void lease_to_another(void)
{
	make_unbiased();
	/* The last victim may have died as its settler, which keeps it from leases. */
	if (!actor_call(others[0], lease, &stage->lock))
		return;
	others[0] = actor_start(region, ACTOR_THREAD);
	require(!actor_call(others[0], lease, &stage->lock));
}

static void bias_and_make_bulk_due(void)
{
	require(!marklock_set("rebias_threshold", "1") && !marklock_set("decay", "0"));
	bias_to_another();
}

static void stagehand_holds(void)
{
	require(!actor_call(stagehand, marklock_enter, &stage->lock));
}

static void stagehand_exits(void)
{
	require(!actor_call(stagehand, marklock_exit, &stage->lock));
}

static void stagehand_reads(void)
{
	require(!actor_call(stagehand, marklock_enter_shared, &stage->lock));
}

/* The victim may have died before it closed the word, or after. */
static void one_looks_then_exit_shared(void)
{
	actor_call(others[0], look, &stage->lock);
	require(!actor_call(stagehand, marklock_exit_shared, &stage->lock));
}

static void one_looks_then_exit(void)
{
	require(actor_call(others[0], look, &stage->lock) == ENTERING);
	stagehand_exits();
}

static void stagehand_announces(void)
{
	actor_call(stagehand, announce, &stage->lock);
}

static void two_contend(void)
{
	for (int i = 0; i < 2; i++)
		require(actor_call(others[i], visit, &stage->lock) == ENTERING);
}

static void two_wait(void)
{
	for (int i = 0; i < 2; i++)
		require(actor_call(others[i], await_ready, &stage->lock) == WAITING);
}

static void one_contends_then_exit(void)
{
	require(actor_call(others[0], visit, &stage->lock) == ENTERING);
	stagehand_exits();
}

static void one_waits_then_notify(void)
{
	actor_call(others[0], await_ready, &stage->lock);
	stagehand_announces();
}

static void a_holder_dies(void)
{
	struct actor *holder = actor_start(region, ACTOR_THREAD);

	require(!actor_call(holder, marklock_enter, &stage->lock));
	stage->torn = true;
	actor_kill(holder);
}

static bool has_revoked(const struct marklock_stats *before)
{
	return stats_of(region).revocations > before->revocations;
}

static bool has_leased(const struct marklock_stats *before)
{
	return stats_of(region).leases > before->leases;
}

static bool has_run_barrier(const struct marklock_stats *before)
{
	return stats_of(region).barriers > before->barriers;
}

static bool has_rebiased(const struct marklock_stats *before)
{
	return stats_of(region).bulk_rebiases > before->bulk_rebiases;
}

static bool has_recovered(const struct marklock_stats *before)
{
	return stats_of(region).recoveries > before->recoveries;
}

static bool has_slept(const struct marklock_stats *before)
{
	return cued && stats_of(region).parks > before->parks;
}

FIXTURE(victim){};

FIXTURE_VARIANT(victim)
{
	struct scene scene;
};

#define SCENE(name, ...)                  \
	FIXTURE_VARIANT_ADD(victim, name) \
	{                                 \
		.scene = { __VA_ARGS__ }  \
	}

SCENE(first_holder, .warm_up = join, .part = play_visit);
SCENE(bias_owner, .warm_up = join_and_visit, .part = play_visit, .state = MARKLOCK_BIASED);
SCENE(thin_holder, .before = make_thin, .warm_up = join, .part = play_visit,
      .state = MARKLOCK_UNLOCKED);
SCENE(inflated_holder, .before = make_inflated, .warm_up = join, .part = play_visit,
      .state = MARKLOCK_INFLATED);
SCENE(spilled_holder, .warm_up = join_and_fill_records, .part = play_visit);
SCENE(bias_waker, .warm_up = join_and_hold, .behind = two_contend, .part = play_exit,
      .state = MARKLOCK_BIASED);
SCENE(thin_waker, .before = make_thin, .warm_up = join_and_hold, .behind = two_contend,
      .part = play_exit, .state = MARKLOCK_THIN);
SCENE(contender, .before = stagehand_holds, .warm_up = join, .part = play_visit,
      .cue = one_contends_then_exit, .has_happened = has_slept);
SCENE(waiter, .warm_up = join, .part = play_wait, .cue = one_waits_then_notify,
      .has_happened = has_slept);
SCENE(notifier, .before = two_wait, .warm_up = join, .part = play_notify,
      .cue = stagehand_announces);
SCENE(revoker, .before = bias_to_another, .warm_up = join, .part = play_visit,
      .state = MARKLOCK_BIASED, .has_happened = has_revoked);
SCENE(bulk_rebiaser, .before = bias_and_make_bulk_due, .warm_up = join, .part = play_visit,
      .state = MARKLOCK_BIASED, .has_happened = has_rebiased);
SCENE(lease_taker, .before = make_unbiased, .warm_up = join_and_earn_lease, .part = play_visit,
      .has_happened = has_leased);
SCENE(lease_waker, .before = make_unbiased, .warm_up = join_and_hold_by_lease,
      .behind = two_contend, .part = play_exit);
SCENE(lease_revoker, .before = lease_to_another, .warm_up = join, .part = play_visit,
      .has_happened = has_run_barrier);
SCENE(recoverer, .behind = a_holder_dies, .warm_up = join, .part = play_visit, .starts_torn = true,
      .has_happened = has_recovered);
SCENE(claimer, .before = a_holder_dies, .part = play_join_and_visit, .starts_torn = true,
      .has_happened = has_recovered);
SCENE(reader, .before = make_thin, .warm_up = join, .part = play_look, .only_reads = true);
SCENE(last_reader, .warm_up = join_and_read, .behind = two_contend, .part = play_exit_shared,
      .only_reads = true);
SCENE(queued_reader, .before = stagehand_holds, .warm_up = join, .part = play_look,
      .cue = one_looks_then_exit, .only_reads = true, .has_happened = has_slept);
SCENE(writer_behind_a_reader, .before = stagehand_reads, .warm_up = join, .part = play_visit,
      .cue = one_looks_then_exit_shared, .has_happened = has_slept);
SCENE(upgrader, .warm_up = join, .part = play_modes);
SCENE(first_opener, .part = play_open_and_close);

static void run_if(void (*fn)(void))
{
	if (fn)
		fn();
}

static void cue(void)
{
	if (!cued)
		run_if(scene->cue);
	cued = true;
}

static void cue_if_blocked(void)
{
	enum marklock_activity activity;

	if (scene->cue && !cued && stage->victim &&
	    !marklock_activity(region, stage->victim, &activity) && activity != MARKLOCK_RUNNING)
		cue();
}

static void exec_now(int number __attribute__((unused)))
{
	execl("/bin/sleep", "sleep", "100", NULL);
}

FIXTURE_SETUP(victim)
{
	scene = &variant->scene;
	scratch_path(path);
	/* Spinning runs by the clock, so no two runs would take the same path. */
	ASSERT_EQ(0, marklock_set("spin", "off"));
	ASSERT_EQ(0, marklock_set("rebias_threshold", "1000000"));
	ASSERT_EQ(0, marklock_set("revoke_threshold", "2000000"));
	region = arena_open(true, sizeof(*stage), &stage);
	ASSERT_EQ(0, marklock_class_open(region, "stage", &class));
	others[0] = actor_start(region, ACTOR_THREAD);
	others[1] = actor_start(region, ACTOR_THREAD);
	stagehand = actor_start(region, ACTOR_THREAD);
	step_meanwhile(cue_if_blocked);
}

FIXTURE_TEARDOWN(victim)
{
	unlink(path);
}

/* @gone becomes readable when the victim execs. */
static pid_t raise_curtain(int *gone)
{
	int ends[2];
	pid_t victim;

	memset(stage, 0, sizeof(*stage));
	require(!marklock_init(&stage->lock, class) && !marklock_init(&stage->bystander, class));
	cued = true;
	run_if(scene->before);

	require(!pipe2(ends, O_CLOEXEC));
	victim = fork_child();
	if (!victim) {
		signal(SIGUSR1, exec_now);
		run_if(scene->warm_up);
		steps_begin();
		scene->part();
		steps_end();
		_exit(0);
	}
	close(ends[1]);
	*gone = ends[0];
	step_attach(victim);
	require(!scene->state || info_of(&stage->lock).state == scene->state);
	run_if(scene->behind);
	cued = false;
	return victim;
}

static void everybody_finishes(void)
{
	require(!actor_result(stagehand) && !actor_result(others[0]) && !actor_result(others[1]));
	require(!visit(&stage->lock) && !touch(&stage->bystander));
	if (scene->part == play_open_and_close) {
		play_open_and_close();
		require(!unlink(path));
	}
}

static void meet_fate(pid_t victim, enum fate fate, int gone)
{
	bool may_hold = stage->involved && fate != STOP && !scene->only_reads;
	char byte;

	if (fate == STOP) {
		/* Other locks, and new threads, get by without it. */
		cue();
		require(!touch(&stage->bystander));
		actor_end(actor_start(region, ACTOR_THREAD));
		if (!stage->involved)
			visit(&stage->lock);
		step_detach(victim, 0);
		require(!child_status(victim));
	} else if (fate == EXEC) {
		step_detach(victim, SIGUSR1);
		require(read(gone, &byte, 1) == 0);
		cue();
	} else {
		require(!kill(victim, SIGKILL) && child_status(victim) == 128 + SIGKILL);
		cue();
	}
	everybody_finishes();
	require(stage->repairs <= may_hold + scene->starts_torn);
	require(stage->repairs >= scene->starts_torn);

	if (fate == EXEC)
		require(!kill(victim, SIGKILL) && child_status(victim) == 128 + SIGKILL);
	close(gone);
}

/* The C library changes shared memory too seldom to try every instruction. */
static bool worth_trying(uintptr_t address, bool *was_ours)
{
	bool first_outside = *was_ours;
	Dl_info info;

	if (!dladdr((void *)address, &info))
		return false;
	*was_ours = !strstr(info.dli_fname, "libc.") && !strstr(info.dli_fname, "ld-linux");
	return *was_ours || first_outside;
}

static size_t visits_before(const uintptr_t *points, size_t count, uintptr_t address)
{
	size_t visits = 0;

	while (count--)
		visits += points[count] == address;
	return visits;
}

static size_t list_points(uintptr_t *points)
{
	bool was_ours = true;
	size_t count = 0;
	int gone;
	pid_t victim = raise_curtain(&gone);
	struct marklock_stats before = stats_of(region);

	while (step(victim)) {
		uintptr_t address = step_address(victim);

		require(count < MAX_POINTS);
		if (worth_trying(address, &was_ours) &&
		    visits_before(points, count, address) < MAX_VISITS)
			points[count++] = address;
		cue_if_blocked();
	}
	require(!scene->has_happened || scene->has_happened(&before));
	meet_fate(victim, KILL, gone);
	return count;
}

TEST_F_TIMEOUT(victim, meets_each_fate_at_each_instruction, 1800)
{
	static const unsigned int sparseness[] = { [KILL] = 1, [STOP] = 5, [EXEC] = 11 };
	static uintptr_t points[MAX_POINTS];
	unsigned int chosen = setting_of("STRIDE", 0);
	size_t count = list_points(points), tried = 0, reached = 0;
	uint64_t seed = setting_of("SEED", 1);
	/* The module runs in an emulator. */
	size_t samples = has_bias(region) ? 12 : 400;

	require(count);
	for (enum fate fate = KILL; fate <= EXEC; fate++) {
		size_t stride = chosen ?: sparseness[fate] * (1 + count / samples);

		for (size_t i = next_random(&seed) % stride % count; i < count; i += stride) {
			int gone;
			pid_t victim = raise_curtain(&gone);
			bool there = step_to(victim, points[i]);

			/* A hang need not wait for the timeout of the longest run. */
			alarm(20);
			for (size_t n = visits_before(points, i, points[i]); n && there; n--)
				there = step(victim) && step_to(victim, points[i]);
			meet_fate(victim, fate, gone);
			tried++;
			reached += there;
		}
	}
	TH_LOG("%zu instructions; reached %zu of %zu tries", count, reached, tried);
	EXPECT_GT(reached, tried / 2);
}

TEST_HARNESS_MAIN_WITH_REGION_BIAS_IN("bias_owner", "bias_waker", "revoker", "bulk_rebiaser",
				      "lease_taker", "lease_waker", "lease_revoker")
