// SPDX-License-Identifier: GPL-2.0
/* The bound on the interrupts that one user's handshakes send to other users' tasks. */
#include <kselftest_harness.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "kmod/device.h"

#define PARAMETER   "/sys/module/marklock/parameters/interrupt_interval_us"
#define BURST	    100
/* Far longer than an emulated interrupt takes, unlike the module's default. */
#define INTERVAL_MS 200
#define TARGET	    2
#define NO_MEMBER   0

FIXTURE(interrupts)
{
	char old_interval[16];
};

FIXTURE_VARIANT(interrupts)
{
	__u64 thread;
};

FIXTURE_VARIANT_ADD(interrupts, thread){ TARGET };
FIXTURE_VARIANT_ADD(interrupts, domain){ 0 };

FIXTURE_SETUP(interrupts)
{
	int fd = open(PARAMETER, O_RDONLY | O_CLOEXEC);
	char interval[16];

	require(fd >= 0 && read(fd, self->old_interval, sizeof(self->old_interval) - 1) > 0);
	close(fd);
	snprintf(interval, sizeof(interval), "%d", INTERVAL_MS * 1000);
	require(write_file(PARAMETER, interval));
	open_domain();
	pin(0);
}

FIXTURE_TEARDOWN(interrupts)
{
	require(write_file(PARAMETER, self->old_interval));
}

/* Start a process of @user's that spins on the other CPU, as the member @id if there is one. */
static pid_t spin(uid_t user, __u64 id)
{
	atomic_bool *started = shared_memory(sizeof(*started));
	pid_t child = fork_child();

	if (!child) {
		pin(1);
		require(id == NO_MEMBER || attach(memory, id) == (long)domain);
		become(user);
		/* A change of user cancels the death with the test. */
		require(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		for (;;)
			*started = true;
	}
	AWAIT(*started);
	return child;
}

static void end(pid_t child)
{
	require(!kill(child, SIGKILL) && child_status(child) == 128 + SIGKILL);
}

/* How many of @count handshakes make the caller sleep. */
static long sleeps_in(unsigned int count, __u64 thread)
{
	struct rusage before, after;

	require(!getrusage(RUSAGE_THREAD, &before));
	while (count--)
		require(!handshake(thread));
	require(!getrusage(RUSAGE_THREAD, &after));
	return after.ru_nvcsw - before.ru_nvcsw;
}

static void shake_until_held_back(__u64 thread)
{
	for (long sleeps = 0; sleeps < 2;)
		sleeps += sleeps_in(1, thread);
}

TEST_F(interrupts, of_another_user_are_bounded)
{
	pid_t target = spin(NOBODY, TARGET);
	uint64_t start = now_ns();
	unsigned int count = 0;

	/* A few may hit a kernel thread, which is root's as the test is. */
	for (long sleeps = 0; sleeps < 3 && count < 3 * BURST; count++)
		sleeps += sleeps_in(1, variant->thread);
	EXPECT_GE(2 * BURST + (now_ns() - start) / (INTERVAL_MS * NSEC_PER_MSEC), count);
	end(target);
}

TEST_F(interrupts, for_an_own_thread_behind_another_user_are_held_back)
{
	pid_t target = spin(0, TARGET), stranger = spin(NOBODY, NO_MEMBER);

	shake_until_held_back(variant->thread);
	end(stranger);
	end(target);
}

/* Held back, all but a burst of these would sleep. At most the first waits for the old debt. */
TEST_F(interrupts, of_own_threads_are_free)
{
	pid_t stranger = spin(NOBODY, TARGET + 1), target, rival;

	shake_until_held_back(TARGET + 1);
	end(stranger);
	target = spin(0, TARGET);
	rival = spin(0, NO_MEMBER);
	EXPECT_GE(1, sleeps_in(2 * BURST, variant->thread));
	end(rival);
	end(target);
}

TEST_HARNESS_MAIN
