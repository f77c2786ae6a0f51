// SPDX-License-Identifier: GPL-2.0
/* Workloads that print, as shell assignments, what a tracer must find. */
#include <marklock/word.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "stage.h"

#define IN_STACKS __attribute__((noinline))
#define SLEEPS	  3
#define SLEEP_US  50000

static const char usage[] =
	"usage: traced MODE COUNT [REGION]\n"
	"\n"
	"With a region, which must be new, the tasks are processes; with none, threads.\n"
	"\n"
	"spells   COUNT times, knocker blocks on `door` and listener waits on `bell`, and\n"
	"         each is interrupted by signals\n"
	"locks    stroller blocks once on each of COUNT locks\n"
	"names    threads block in functions with awkward names\n"
	"events   every event happens, in private memory; COUNT locks, at least 4, are rebiased\n";

/* What a tracer measures must lie between the two. */
struct bounds {
	_Atomic uint64_t least_ns; /* from seeing the task asleep until letting it go */
	_Atomic uint64_t most_ns;  /* from before its call until after */
	_Atomic unsigned int round;
	_Atomic unsigned int signals;
};

static struct bounds *bounds;

static void announce_done(struct task *task)
{
	task->may_go_on = false;
	bounds->round++;
}

static inline __attribute__((always_inline)) void traced_inlined(marklock_t *lock)
{
	uint64_t start = now_ns();

	require(!marklock_enter(lock)); /* the line in the stack */
	bounds->most_ns += now_ns() - start;
	require(!marklock_exit(lock));
}

static IN_STACKS void traced_knock(struct task *task)
{
	for (unsigned int i = 0; i < stage.count; i++) {
		AWAIT(task->may_go_on);
		traced_inlined(task->wants.word);
		announce_done(task);
	}
}

static IN_STACKS void traced_listen(struct task *task)
{
	for (unsigned int i = 0; i < stage.count; i++) {
		uint64_t start;

		AWAIT(task->may_go_on);
		require(!marklock_enter(task->wants.word));
		start = now_ns();
		require(!marklock_wait(task->wants.word));
		bounds->most_ns += now_ns() - start;
		require(!marklock_exit(task->wants.word));
		announce_done(task);
	}
}

static void count_signal(int number __attribute__((unused)))
{
	bounds->signals++;
}

/* Let the present sleep of @task last for a while, end it, and wait for the next. */
static void interrupt(struct task *task)
{
	unsigned int signals = bounds->signals;

	usleep(SLEEP_US);
	require(!syscall(SYS_tgkill, task->pid, task->tid, SIGUSR2));
	AWAIT(bounds->signals != signals);
	task_block(task);
}

/* Keep @task blocked for @sleeps, then notify it or leave it the lock. */
static void detain(struct task *task, marklock_t *lock, bool waits, unsigned int sleeps)
{
	unsigned int round = bounds->round;
	uint64_t start;

	if (!waits)
		require(!marklock_enter(lock));
	task_block(task);
	start = now_ns();
	while (--sleeps)
		interrupt(task);
	bounds->least_ns += now_ns() - start;
	if (waits)
		require(!marklock_enter(lock) && !marklock_notify(lock));
	require(!marklock_exit(lock));
	AWAIT(bounds->round != round);
}

static void run_spells(struct task plan, unsigned int sleeps)
{
	struct task *task = task_start(plan);

	bounds->least_ns = bounds->most_ns = 0;
	for (unsigned int i = 0; i < stage.count; i++)
		detain(task, plan.wants.word, plan.run == traced_listen, sleeps);
	task_join(task);
	printf("%s_least_ns=%ju\n%s_most_ns=%ju\n", plan.name, (uintmax_t)bounds->least_ns,
	       plan.name, (uintmax_t)bounds->most_ns);
}

static void spells(void)
{
	run_spells((struct task){ "knocker", traced_knock, .wants = plant_lock("door") }, SLEEPS);
	run_spells((struct task){ "listener", traced_listen, .wants = plant_lock("bell") }, SLEEPS);
}

static IN_STACKS void traced_stroll(struct task *task)
{
	for (unsigned int i = 0; i < stage.count; i++) {
		AWAIT(task->may_go_on);
		traced_inlined(&plant_array(stage.count)[i]);
		announce_done(task);
	}
}

static void locks(void)
{
	struct planted_lock first = { plant_array(stage.count), stage.regions[0] };
	struct task *task = task_start((struct task){ "stroller", traced_stroll, .wants = first });

	for (unsigned int i = 0; i < stage.count; i++)
		detain(task, &first.word[i], false, 1);
	task_join(task);
}

static void hostile(struct task *task) __asm__("\"semi;colon \033[2J\"");
static void mangled(struct task *task) __asm__("_ZN4bank8transferEP4task");

static IN_STACKS void mangled(struct task *task)
{
	traced_inlined(task->wants.word);
	announce_done(task);
}

static IN_STACKS void hostile(struct task *task)
{
	mangled(task);
}

static void names(void)
{
	struct planted_lock lock;
	struct task *task;

	stage.hostile = true;
	lock = plant_lock("door");
	task = task_start((struct task){ "knocker", hostile, .wants = lock });
	detain(task, lock.word, false, 2);
	task_join(task);
}

static void bias_all(struct task *task)
{
	for (unsigned int i = 0; i < stage.count; i++)
		require(!touch(&plant_array(stage.count)[i]));
	announce_done(task);
	stay();
}

static void bias_by(const char *name)
{
	unsigned int round = bounds->round;

	task_go(task_start((struct task){ name, .run = bias_all }));
	AWAIT(bounds->round != round);
}

/* The second revocation rebiases the class. A third thread then makes the two that revoke it. */
static void revoke_biases(void)
{
	marklock_t *array = plant_array(stage.count);
	marklock_class_t *class;

	require(!marklock_set("rebias_threshold", "2") && !marklock_set("revoke_threshold", "4"));
	require(!marklock_class_open(NULL, "handed_over", &class));
	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_init(&array[i], class));
	bias_by("owner");
	printf("first_address=%p\nclass_id=%u\nowner_id=%u\nowner_identity=%#jx\n", (void *)array,
	       marklock_word_class(array->word), marklock_word_owner(array->word),
	       (uintmax_t)info_of(array).owner.thread);

	bias_by("rebiaser");
	require(stats_of(NULL).bulk_rebiases == 1 && !stats_of(NULL).bulk_revokes);
	bias_by("revoker");
	require(stats_of(NULL).bulk_revokes == 1);
}

static void leave_holding(struct task *task __attribute__((unused)))
{
}

static void recover(void)
{
	struct planted_lock ledger = plant_lock("ledger");
	struct task *victim = task_start((struct task){ "victim", leave_holding, .holds = ledger });

	task_go(victim);
	task_join(victim);
	require(marklock_enter(ledger.word) == EOWNERDEAD);
}

static void mourn(struct task *task)
{
	require(!marklock_enter(task->wants.word));
	require(marklock_wait(task->wants.word) == EOWNERDEAD);
	require(!marklock_consistent(task->wants.word) && !marklock_exit(task->wants.word));
}

/*
 * In a region on futexes, only the watch tells a waiter that a later holder has died. If the waiter
 * goes to sleep again while that holder still lives, it learns of the death at once: so try again.
 */
static void rescue(void)
{
	struct planted_lock tomb;

	tomb.region = arena_open(true, sizeof(*tomb.word), &tomb.word);
	printf("tomb_address=%p\n", (void *)tomb.word);
	while (!stats_of(tomb.region).rescues) {
		struct task *mourner = task_start((struct task){ "mourner", mourn, .wants = tomb });
		struct task *late;

		task_block(mourner);
		late = task_start((struct task){ "late", leave_holding, .holds = tomb });
		task_go(late);
		task_join(late);
		task_join(mourner);
	}
}

static void take_a_lease(void)
{
	static marklock_t lock;

	printf("leased_address=%p\n", (void *)&lock);
	unbias(&lock);
	require(!lease(&lock));
}

static void events(void)
{
	struct planted_lock door = plant_lock("door"), bell = plant_lock("bell");
	marklock_thread_t self;

	require(!marklock_set("auto_deflate", "off") && !marklock_self(NULL, &self));
	printf("main_identity=%#jx\nbackend=%s\n", (uintmax_t)self, marklock_backend());
	revoke_biases();

	stage.count = 1;
	run_spells((struct task){ "knocker", traced_knock, .wants = door }, 2);
	run_spells((struct task){ "listener", traced_listen, .wants = bell }, 2);
	require(!marklock_deflate(door.word));
	if (!strcmp(marklock_backend(), "futex"))
		rescue();
	take_a_lease();
	recover();
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} modes[] = {
		{ "spells", spells },
		{ "locks", locks },
		{ "names", names },
		{ "events", events },
	};

	setlinebuf(stdout);
	for (size_t i = 0; argc >= 3 && i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (strcmp(argv[1], modes[i].name))
			continue;
		stage.count = strtoul(argv[2], NULL, 10);
		bounds = shared_memory(sizeof(*bounds));
		require(signal(SIGUSR2, count_signal) != SIG_ERR);
		stage_open(argv + 3, argc - 3);
		modes[i].run();
		return 0;
	}
	fputs(usage, stderr);
	return 2;
}
