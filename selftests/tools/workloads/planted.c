// SPDX-License-Identifier: GPL-2.0
/* Workloads whose answer is known. The functions named planted_* are there to be seen in stacks. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "stage.h"

#define IN_STACKS __attribute__((noinline))
#define HOLD_US	  2000

static const char usage[] =
	"usage: planted [-g] [-x] [-n COUNT] MODE [REGION...]\n"
	"\n"
	"With regions, which must be new, the tasks are processes; with none, threads. It prints\n"
	"TASK_pid, TASK_tid, LOCK_offset and LOCK_address as shell assignments, then ready=1, and\n"
	"done=1 if the mode has an end. Lock LOCK is of class LOCK_class. Tasks die with it.\n"
	"\n"
	"  -g  after ready=1, wait for SIGUSR1; after done=1, stay\n"
	"  -x  give locks, classes and tasks hostile names\n"
	"\n"
	"hot          worker1..3 each hold `hot` for 2 ms, COUNT times or for ever; visitor blocks\n"
	"             once, on `cold`\n"
	"deadlock     alice holds `a` and wants `b`, bob `b` and `c`, carol `c` and `a`; bystander\n"
	"             wants `a` too. The locks go to the regions in turn\n"
	"chain        the same, but carol wants nothing\n"
	"readers      idler and reader read `table`, as casualty did when it died; writer wants it;\n"
	"             latecomer holds `index` in both modes and wants to read `table`; reader, which\n"
	"             has read COUNT other locks first, wants `index`\n"
	"one-reader   the same, with no idler\n"
	"read-chain   as readers, but reader wants nothing\n"
	"read-churn   worker1..4 take `outer` and then `inner` for ever, each in either mode\n"
	"stopped      holder has `orders` and, if a process, is stopped; first, then second, want\n"
	"             it; waiter waits on `queue`; loner holds `idle`, which nobody wants\n"
	"many         hoarder holds COUNT locks\n"
	"revocations  revoker takes COUNT biases from owner, one by one; in a region, this\n"
	"             needs the module\n"
	"death        victim dies with `ledger`, and heir, which is blocked on it, recovers it\n"
	"ruin         `ledger` and COUNT locks with no name become unrecoverable; two locks are\n"
	"             named `twin`. It needs a region\n";

static IN_STACKS void planted_enter(struct task *task)
{
	require(!marklock_enter(task->wants.word));
	require(!marklock_exit(task->wants.word));
}

static IN_STACKS void planted_wait(struct task *task)
{
	require(!marklock_enter(task->wants.word));
	require(!marklock_wait(task->wants.word));
}

static IN_STACKS void planted_hot(struct task *task)
{
	for (unsigned int i = 0; !stage.count || i < stage.count; i++) {
		require(!marklock_enter(task->wants.word));
		usleep(HOLD_US);
		require(!marklock_exit(task->wants.word));
		usleep(HOLD_US / 10);
	}
}

static void hot(void)
{
	static const char *const names[] = { "worker1", "worker2", "worker3" };
	struct planted_lock hot = plant_lock("hot"), cold = plant_lock("cold");
	struct task *workers[3], *visitor;

	for (int i = 0; i < 3; i++)
		workers[i] = task_start((struct task){ names[i], planted_hot, .wants = hot });
	visitor = task_start((struct task){ "visitor", planted_enter, .wants = cold });
	announce_ready();

	require(!marklock_enter(cold.word));
	task_block(visitor);
	require(!marklock_exit(cold.word));
	task_join(visitor);

	for (int i = 0; i < 3; i++)
		task_go(workers[i]);
	for (int i = 0; i < 3; i++)
		task_join(workers[i]);
}

static void ring(bool closed)
{
	struct planted_lock a = plant_lock("a"), b = plant_lock("b"), c = plant_lock("c");
	struct task *alice = task_start((struct task){ "alice", planted_enter, a, .wants = b });
	struct task *bob = task_start((struct task){ "bob", planted_enter, b, .wants = c });
	struct task *carol =
		task_start((struct task){ "carol", closed ? planted_enter : NULL, c, .wants = a });

	task_block(alice);
	task_block(bob);
	if (closed)
		task_block(carol);
	task_block(task_start((struct task){ "bystander", planted_enter, .wants = a }));
	announce_ready();
	stay();
}

static void deadlock(void)
{
	ring(true);
}

static void chain(void)
{
	ring(false);
}

static IN_STACKS void planted_read(struct task *task)
{
	require(!marklock_enter_shared(task->wants.word));
	require(!marklock_exit_shared(task->wants.word));
}

static int read_after_others(marklock_t *lock)
{
	marklock_t *others = plant_array(stage.count);

	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_enter_shared(&others[i]));
	return marklock_enter_shared(lock) ?: marklock_enter_shared(lock);
}

static int enter_in_both_modes(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_enter(lock) ?: marklock_enter_shared(lock);
}

static void end_at_once(struct task *task __attribute__((unused)))
{
}

/* The writer sleeps for the reader that came first, so with an idler that is not the cycle's. */
static void read_ring(bool idler, bool closed)
{
	struct planted_lock table = plant_lock("table"), index = plant_lock("index");
	struct task *reader, *casualty, *writer, *latecomer;

	if (idler)
		task_start(
			(struct task){ "idler", .holds = table, .takes = marklock_enter_shared });
	reader = task_start((struct task){ "reader", closed ? planted_enter : NULL, table, index,
					   .takes = read_after_others });
	casualty = task_start(
		(struct task){ "casualty", end_at_once, table, .takes = marklock_enter_shared });
	writer = task_start((struct task){ "writer", planted_enter, .wants = table });
	latecomer = task_start((struct task){ "latecomer", planted_read, index, table,
					      .takes = enter_in_both_modes });

	task_go(casualty);
	task_join(casualty);
	task_block(writer);
	task_block(latecomer);
	if (closed)
		task_block(reader);
	announce_ready();
	stay();
}

static void readers(void)
{
	read_ring(true, true);
}

static void one_reader(void)
{
	read_ring(false, true);
}

static void read_chain(void)
{
	read_ring(true, false);
}

static int enter_as(marklock_t *lock, bool shared)
{
	return shared ? marklock_enter_shared(lock) : marklock_enter(lock);
}

static int exit_as(marklock_t *lock, bool shared)
{
	return shared ? marklock_exit_shared(lock) : marklock_exit(lock);
}

static void churn(struct task *task)
{
	marklock_t *outer = task->holds.word, *inner = task->wants.word;

	for (unsigned int seed = (unsigned int)task->tid, modes = 3;;) {
		require(!enter_as(inner, modes & 2));
		usleep(HOLD_US / 10);
		require(!exit_as(inner, modes & 2) && !exit_as(outer, modes & 1));
		modes = (unsigned int)rand_r(&seed);
		require(!enter_as(outer, modes & 1));
	}
}

static void read_churn(void)
{
	static const char *const names[] = { "worker1", "worker2", "worker3", "worker4" };
	struct planted_lock outer = plant_lock("outer"), inner = plant_lock("inner");
	struct task *workers[4];

	for (int i = 0; i < 4; i++)
		workers[i] = task_start((struct task){ names[i], churn, outer, inner,
						       .takes = marklock_enter_shared });
	for (int i = 0; i < 4; i++)
		task_go(workers[i]);
	announce_ready();
	stay();
}

static void stopped(void)
{
	struct planted_lock orders = plant_lock("orders"), queue = plant_lock("queue");
	struct planted_lock idle = plant_lock("idle");
	struct task *holder = task_start((struct task){ "holder", .holds = orders });

	if (stage.nr_regions) {
		require(!kill(holder->pid, SIGSTOP));
		require(waitpid(holder->pid, NULL, WUNTRACED) == holder->pid);
	}
	task_block(task_start((struct task){ "first", planted_enter, .wants = orders }));
	task_block(task_start((struct task){ "second", planted_enter, .wants = orders }));
	task_block(task_start((struct task){ "waiter", planted_wait, .wants = queue }));
	task_start((struct task){ "loner", .holds = idle });
	announce_ready();
	stay();
}

static void hoard(struct task *task)
{
	marklock_t *locks = plant_array(stage.count);

	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_enter(&locks[i]));
	task->may_go_on = false;
	stay();
}

static void many(void)
{
	struct task *hoarder = task_start((struct task){ "hoarder", .run = hoard });

	task_go(hoarder);
	AWAIT(!hoarder->may_go_on);
	announce_ready();
	stay();
}

static IN_STACKS void planted_revoke(struct task *task)
{
	marklock_t *locks = plant_array(stage.count);

	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_enter(&locks[i]) && !marklock_exit(&locks[i]));
	task->may_go_on = false;
	stay();
}

static void take_biases(struct task *task)
{
	marklock_t *locks = plant_array(stage.count);

	for (unsigned int i = 0; i < stage.count; i++)
		require(!touch(&locks[i]) && info_of(&locks[i]).state == MARKLOCK_BIASED);
	task->may_go_on = false;
	stay();
}

static void revocations(void)
{
	marklock_t *locks = plant_array(stage.count);
	struct task *owner, *revoker;
	marklock_class_t *class;

	require(!marklock_set("rebias_threshold", "1000000000"));
	require(!marklock_set("revoke_threshold", "2000000000"));
	require(!marklock_class_open(stage.regions[0], "handed_over", &class));
	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_init(&locks[i], class));

	owner = task_start((struct task){ "owner", .run = take_biases });
	task_go(owner);
	AWAIT(!owner->may_go_on);
	revoker = task_start((struct task){ "revoker", .run = planted_revoke });
	announce_ready();
	task_go(revoker);
	AWAIT(!revoker->may_go_on);
	require(stats_of(stage.regions[0]).revocations == stage.count);
}

static void leave_holding(struct task *task __attribute__((unused)))
{
	if (stage.nr_regions)
		raise(SIGKILL);
}

static IN_STACKS void planted_recover(struct task *task)
{
	require(marklock_enter(task->wants.word) == EOWNERDEAD);
	require(!marklock_consistent(task->wants.word));
	require(!marklock_exit(task->wants.word));
}

static void death(void)
{
	struct planted_lock ledger = plant_lock("ledger");
	struct task *victim = task_start((struct task){ "victim", leave_holding, .holds = ledger });
	struct task *heir = task_start((struct task){ "heir", planted_recover, .wants = ledger });

	task_block(heir);
	announce_ready();
	task_go(victim);
	task_join(heir);
}

static void *hoard_and_end(void *ledger)
{
	marklock_t *locks = plant_array(stage.count);

	for (unsigned int i = 0; i < stage.count; i++)
		require(!marklock_enter(&locks[i]));
	require(!marklock_enter(ledger));
	return NULL;
}

static void ruin(void)
{
	marklock_t *ledger = plant_lock("ledger").word, *locks = plant_array(stage.count);
	pthread_t victim;

	plant_lock("twin");
	plant_lock("twin");
	require(!pthread_create(&victim, NULL, hoard_and_end, ledger) &&
		!pthread_join(victim, NULL));
	for (unsigned int i = 0; i <= stage.count; i++) {
		marklock_t *lock = i < stage.count ? &locks[i] : ledger;

		require(marklock_enter(lock) == EOWNERDEAD && !marklock_exit(lock));
	}
}

static const struct {
	const char *name;
	void (*run)(void);
} modes[] = {
	{ "hot", hot },
	{ "deadlock", deadlock },
	{ "chain", chain },
	{ "stopped", stopped },
	{ "many", many },
	{ "revocations", revocations },
	{ "death", death },
	{ "ruin", ruin },
	{ "readers", readers },
	{ "one-reader", one_reader },
	{ "read-chain", read_chain },
	{ "read-churn", read_churn },
};

int main(int argc, char **argv)
{
	int option;

	setlinebuf(stdout);
	while ((option = getopt(argc, argv, "gxn:")) != -1 && option != '?') {
		stage.gated |= option == 'g';
		stage.hostile |= option == 'x';
		if (option == 'n')
			stage.count = strtoul(optarg, NULL, 10);
	}
	for (size_t i = 0; i < sizeof(modes) / sizeof(modes[0]); i++) {
		if (option == '?' || optind == argc || strcmp(argv[optind], modes[i].name))
			continue;
		stage_open(argv + optind + 1, argc - optind - 1);
		modes[i].run();
		puts("done=1");
		if (stage.gated)
			stay();
		return 0;
	}
	fputs(usage, stderr);
	return 2;
}
