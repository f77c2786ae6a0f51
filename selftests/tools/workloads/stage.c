// SPDX-License-Identifier: GPL-2.0
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "stage.h"

#define NAMED_BYTES 4096
#define LOCK_STRIDE 64
/* A line end, an escape sequence, every kind of quote, a byte that is not UTF-8, and an e acute. */
#define HOSTILE	    "\n\033[2J \"'\\=%s\377\303\251"

struct stage stage;

static char *private_data;

static const char *decorated(const char *name, char text[static 56])
{
	snprintf(text, 56, "%.*s%s", stage.hostile ? 1 : 55, name, stage.hostile ? HOSTILE : "");
	return text;
}

static char *data_of(marklock_region_t *region)
{
	return region ? marklock_region_data(region) : private_data;
}

void stage_open(char **paths, unsigned int nr_paths)
{
	size_t size = NAMED_BYTES + stage.count * sizeof(marklock_t);
	sigset_t gate;

	sigemptyset(&gate);
	sigaddset(&gate, SIGUSR1);
	require(!sigprocmask(SIG_BLOCK, &gate, NULL));

	require(nr_paths <= MAX_REGIONS);
	stage.nr_regions = nr_paths;
	for (unsigned int i = 0; i < nr_paths; i++)
		require(!marklock_region_open(paths[i], size, &stage.regions[i]));
	private_data = calloc(1, size);
	require(private_data);
	printf("main_pid=%d\n", getpid());
}

struct planted_lock plant_lock(const char *name)
{
	static unsigned int planted;
	struct planted_lock lock = { .region = stage.regions[planted % (stage.nr_regions ?: 1)] };
	size_t offset = LOCK_STRIDE * ++planted;
	marklock_class_t *class;
	char text[56], class_name[64];

	lock.word = (marklock_t *)(data_of(lock.region) + offset);
	snprintf(class_name, sizeof(class_name), "%s_class", decorated(name, text));
	require(!marklock_class_open(lock.region, class_name, &class));
	require(!marklock_init(lock.word, class));
	require(!marklock_set_name(lock.word, text));
	printf("%s_offset=%#zx\n", name, lock.region ? offset : (size_t)lock.word);
	printf("%s_address=%p\n", name, (void *)lock.word);
	return lock;
}

marklock_t *plant_array(unsigned int count)
{
	require(count <= stage.count);
	return (marklock_t *)(data_of(stage.regions[0]) + NAMED_BYTES);
}

static void *task_main(void *arg)
{
	struct task *task = arg;
	marklock_thread_t identity;
	char text[56];

	require(!prctl(PR_SET_NAME, decorated(task->name, text)));
	task->pid = getpid();
	task->tid = gettid();
	if (task->wants.word) {
		require(!marklock_self(task->wants.region, &identity));
		task->identity = identity;
	}
	if (task->holds.word)
		require(!(task->takes ?: marklock_enter)(task->holds.word));
	task->holding = true;
	if (!task->run)
		stay();
	AWAIT(task->may_go_on);
	task->run(task);
	return NULL;
}

struct task *task_start(struct task plan)
{
	struct task *task = shared_memory(sizeof(*task));

	*task = plan;
	if (!stage.nr_regions) {
		require(!pthread_create(&task->thread, NULL, task_main, task));
	} else if (!fork_child()) {
		task_main(task);
		_exit(0);
	}
	AWAIT(task->holding);
	printf("%s_pid=%d\n%s_tid=%d\n", task->name, task->pid, task->name, task->tid);
	return task;
}

void task_go(struct task *task)
{
	task->may_go_on = true;
}

static bool asleep(const struct task *task)
{
	enum marklock_activity activity;

	require(!marklock_activity(task->wants.region, task->identity, &activity));
	/* in_kernel_sleep() reads one line, and a hostile name has two. */
	return activity != MARKLOCK_RUNNING && (stage.hostile || in_kernel_sleep(task->tid));
}

void task_block(struct task *task)
{
	task_go(task);
	AWAIT(asleep(task));
}

void task_join(struct task *task)
{
	if (stage.nr_regions)
		require(!child_status(task->pid));
	else
		require(!pthread_join(task->thread, NULL));
}

void announce_ready(void)
{
	sigset_t gate;
	int signal;

	puts("ready=1");
	sigemptyset(&gate);
	sigaddset(&gate, SIGUSR1);
	if (stage.gated)
		require(!sigwait(&gate, &signal));
}

void stay(void)
{
	for (;;)
		pause();
}
