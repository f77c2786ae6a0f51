// SPDX-License-Identifier: GPL-2.0
#include <seccomp.h>
#include <time.h>
#include <unistd.h>

#include "ordeal.h"
#include "support.h"

#define WATCH_US  100000
#define MAX_PARKS 20 /* in that time */
#define ROUNDS	  200

/* The kernel names a CPU-time clock after its thread, or failing that after its process. */
static uint64_t cpu_time_us(pid_t tid)
{
	unsigned int name = ~(unsigned int)tid << 3;
	struct timespec used;

	require(!clock_gettime((clockid_t)(name | 6), &used) ||
		!clock_gettime((clockid_t)(name | 2), &used));
	return (uint64_t)used.tv_sec * 1000000 + (uint64_t)used.tv_nsec / 1000;
}

static bool idle_for_a_while(const struct actor *actor)
{
	uint64_t before = cpu_time_us(actor_tid(actor));

	usleep(WATCH_US);
	return cpu_time_us(actor_tid(actor)) - before < WATCH_US / 8;
}

/* A first sleep also tries its calls in a child, which in an emulator can fill one interval. */
void require_idle(const struct actor *actor)
{
	for (int intervals = 1; !idle_for_a_while(actor); intervals++)
		require(intervals < 3);
}

static void contend(struct actor *other, marklock_region_t *region, marklock_t *lock)
{
	uint64_t parks;

	require(!marklock_enter(lock));
	require(actor_call(other, marklock_enter, lock) == ENTERING);
	parks = stats_of(region).parks;
	require_idle(other);
	require(stats_of(region).parks - parks < MAX_PARKS);
	require(actor_status(other) == ENTERING);
	require(!marklock_exit(lock) && !actor_result(other));
	require(marklock_try_enter(lock) == EBUSY);
	require(!actor_call(other, marklock_exit, lock));
}

static void wait_and_notify(struct actor *other, marklock_t *lock)
{
	require(!actor_call(other, marklock_enter, lock));
	require(actor_call(other, marklock_wait, lock) == WAITING);
	require_idle(other);
	require(!marklock_enter(lock) && !marklock_notify(lock) && !marklock_exit(lock));
	require(!actor_result(other) && !actor_call(other, marklock_exit, lock));
}

static void outlive(struct actor *other, struct actor *victim, marklock_t *lock)
{
	require(!actor_call(victim, marklock_enter, lock));
	require(actor_call(other, marklock_enter, lock) == ENTERING);
	actor_kill(victim);
	require(actor_result(other) == EOWNERDEAD);
	require(!actor_call(other, marklock_consistent, lock));
	require(!actor_call(other, marklock_exit, lock));
}

/* @first is the first member of its ordeal. */
static int count_up(marklock_t *first)
{
	struct ordeal *ordeal = (struct ordeal *)first;

	for (unsigned int i = 0; i < ORDEAL_LOCKS * ROUNDS; i++) {
		MARKLOCK_SYNCHRONIZED(&ordeal->counted[i / ROUNDS].lock);
		ordeal->counted[i / ROUNDS].count++;
	}
	return 0;
}

void ordeal_run(struct ordeal *ordeal, marklock_region_t *region, enum actor_kind kind)
{
	struct actor *other = actor_start(region, kind);

	contend(other, region, &ordeal->contended);
	wait_and_notify(other, &ordeal->waited);
	outlive(other, actor_start(region, kind), &ordeal->orphaned);

	actor_begin(other, count_up, &ordeal->contended);
	require(!count_up(&ordeal->contended) && !actor_result(other));
	for (unsigned int i = 0; i < ORDEAL_LOCKS; i++) {
		require(ordeal->counted[i].count == 2 * ROUNDS);
		ordeal->counted[i].count = 0;
	}
	actor_end(other);
}

static void load_rule(int system_call, const struct scmp_arg_cmp *condition, uint32_t action)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);

	require(filter && !seccomp_attr_set(filter, SCMP_FLTATR_CTL_TSYNC, 1));
	require(!seccomp_rule_add_array(filter, action, system_call, !!condition, condition));
	require(!seccomp_load(filter));
	seccomp_release(filter);
}

void filter_call(int system_call, long second, uint32_t action)
{
	const struct scmp_arg_cmp condition = SCMP_A1(SCMP_CMP_EQ, (scmp_datum_t)second, 0);

	load_rule(system_call, second == ANY_ARGUMENT ? NULL : &condition, action);
}

void filter_call_except(int system_call, long first, uint32_t action)
{
	load_rule(system_call, &SCMP_A0(SCMP_CMP_NE, (scmp_datum_t)first, 0), action);
}
