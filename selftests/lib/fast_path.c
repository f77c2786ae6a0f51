// SPDX-License-Identifier: GPL-2.0
/* What an uncontended enter and exit may not do: the kernel and the instruction stream tell. */
#include <dlfcn.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support/one_lock.h"
#include "support/step.h"

static void forbid_system_calls(void)
{
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_KILL_PROCESS);

	require(filter && !seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(exit_group), 0));
	require(!seccomp_load(filter));
}

/* A child that has used the lock before, and finds it in the variant's state. */
static pid_t start_owner(marklock_t *lock)
{
	pid_t child;

	require(!marklock_set("auto_deflate", "off"));
	child = fork_child();
	if (!child)
		require(!touch(lock) && !touch(lock));
	return child;
}

TEST_F(one_lock, a_million_pairs_make_no_system_call)
{
	enum marklock_state state = held_state(self->region, variant->state);
	pid_t child = start_owner(self->lock);
	int err = 0;

	if (!child) {
		require(!marklock_enter(self->lock) && info_of(self->lock).state == state);
		require(!marklock_exit(self->lock));
		forbid_system_calls();
		for (int i = 0; i < 1000000; i++)
			err |= marklock_enter(self->lock) | marklock_exit(self->lock);

		/* Nor do these, with nobody asleep. */
		err |= marklock_try_enter(self->lock) | marklock_enter(self->lock);
		if (state != MARKLOCK_BIASED)
			err |= marklock_notify(self->lock) | marklock_notify_all(self->lock);
		err |= marklock_exit(self->lock);
		err |= marklock_exit(self->lock);
		syscall(SYS_exit_group, err);
	}
	EXPECT_EQ(0, child_status(child));
}

static int hold_until_contended(marklock_t *lock)
{
	AWAIT(info_of(lock).contenders);
	return marklock_exit(lock);
}

/* Strict mode also forbids the CPU's clock, which stands for a system call on some machines. */
TEST_F(one_lock, nor_does_the_first_pair_after_contention)
{
	pid_t child = fork_child();
	int err = 0;

	if (!child) {
		struct actor *holder = actor_start(self->region, ACTOR_THREAD);

		require(!actor_call(holder, marklock_enter, self->lock));
		actor_begin(holder, hold_until_contended, self->lock);
		require(!touch(self->lock) && !actor_result(holder));
		actor_end(holder);
		require(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT));
		for (int i = 0; i < 1000; i++)
			err |= touch(self->lock);
		syscall(SYS_exit, err);
	}
	EXPECT_EQ(0, child_status(child));
}

#ifdef __aarch64__
#define FULLY_ORDERED_CAS 2 /* and its fence */

/* Whether an instruction is an atomic read-modify-write, or a fence. */
static bool serialises(uint64_t bytes)
{
	uint32_t code = (uint32_t)bytes;

	return (code & 0x3fa07c00) == 0x08a07c00 || /* cas */
	       (code & 0x3f208c00) == 0x38200000 || /* ldadd, ldset and their like */
	       (code & 0x3f20fc00) == 0x38208000 || /* swp */
	       (code & 0x3fc00000) == 0x08000000 || /* stxr */
	       (code & 0xfffff0df) == 0xd503309f;   /* dsb, dmb */
}
#else
#define FULLY_ORDERED_CAS 1

/* Whether an x86-64 instruction is locked, an exchange with memory, or a fence. */
static bool serialises(uint64_t bytes)
{
	for (;; bytes >>= 8) {
		uint8_t byte = (uint8_t)bytes, next = (uint8_t)(bytes >> 8);

		if (byte == 0xf0)
			return true;
		if (byte == 0x86 || byte == 0x87)
			return next < 0xc0;
		if (byte == 0x0f)
			return next == 0xae && (uint8_t)(bytes >> 16) >= 0xe8;
		if ((byte & 0xf0) != 0x40 && (byte & 0xfc) != 0x64)
			return false;
	}
}
#endif

/* Of a nested pair by @child, in which this does not return. */
static int count_atomics(pid_t child, marklock_t *lock, actor_fn *enter, actor_fn *leave)
{
	int atomics = 0;

	if (!child) {
		steps_begin();
		require(!enter(lock) && !enter(lock) && !leave(lock) && !leave(lock));
		steps_end();
		_exit(0);
	}
	step_attach(child);
	while (step(child))
		atomics += serialises(step_peek(child));
	require(!kill(child, SIGKILL) && child_status(child) == 128 + SIGKILL);
	return atomics;
}

static int expected_atomics(marklock_region_t *region, enum marklock_state state)
{
	if (state == MARKLOCK_INFLATED)
		return 2 * FULLY_ORDERED_CAS;
	return held_state(region, state) == MARKLOCK_THIN;
}

static int enter_inline(marklock_t *lock)
{
	return marklock_enter(lock);
}

static int exit_inline(marklock_t *lock)
{
	return marklock_exit(lock);
}

TEST_F(one_lock, inline_atomics)
{
	EXPECT_EQ(expected_atomics(self->region, variant->state),
		  count_atomics(start_owner(self->lock), self->lock, enter_inline, exit_inline));
}

TEST_F(one_lock, exported_atomics)
{
	actor_fn *enter = (actor_fn *)dlsym(RTLD_DEFAULT, "marklock_enter");
	actor_fn *leave = (actor_fn *)dlsym(RTLD_DEFAULT, "marklock_exit");

	ASSERT_TRUE(enter && leave);
	EXPECT_EQ(expected_atomics(self->region, variant->state),
		  count_atomics(start_owner(self->lock), self->lock, enter, leave));
}

TEST(a_lease_needs_no_atomic)
{
	static marklock_t lock;
	pid_t child = fork_child();

	if (!child) {
		unbias(&lock);
		require(!lease(&lock) && !touch(&lock));
	}
	EXPECT_EQ(0, count_atomics(child, &lock, enter_inline, exit_inline));
}

TEST_HARNESS_MAIN
