/* SPDX-License-Identifier: GPL-2.0 */
/* What the planted workloads are made of: named locks, and tasks that use them. */
#ifndef PLANTED_STAGE_H
#define PLANTED_STAGE_H

#include <pthread.h>

#include "support/support.h"

#define MAX_REGIONS 3

struct stage {
	marklock_region_t *regions[MAX_REGIONS];
	unsigned int nr_regions; /* with none, locks are private and tasks are threads */
	unsigned int count;
	bool hostile;
	bool gated;
};

extern struct stage stage;

struct planted_lock {
	marklock_t *word;
	marklock_region_t *region;
};

struct task {
	const char *name;
	void (*run)(struct task *task);
	struct planted_lock holds;
	struct planted_lock wants;
	int (*takes)(marklock_t *lock); /* how it enters @holds, unless by marklock_enter() */

	/* These are shared with the task. */
	_Atomic pid_t pid;
	_Atomic pid_t tid;
	_Atomic bool holding;
	_Atomic bool may_go_on;
	_Atomic marklock_thread_t identity; /* in the domain of @wants */
	pthread_t thread;
};

void stage_open(char **paths, unsigned int nr_paths);
/* Prints NAME_offset and NAME_address. Successive locks go to successive regions. */
struct planted_lock plant_lock(const char *name);
/* @count more locks, with no name, in the first region. */
marklock_t *plant_array(unsigned int count);

/* Prints NAME_pid and NAME_tid. The task has entered @holds on return, and runs after task_go(). */
struct task *task_start(struct task plan);
void task_go(struct task *task);
/* task_go(), then wait until it sleeps on @wants. */
void task_block(struct task *task);
void task_join(struct task *task);

/* Prints ready=1. With -g, then waits for SIGUSR1. */
void announce_ready(void);
__attribute__((noreturn)) void stay(void);

#endif /* PLANTED_STAGE_H */
