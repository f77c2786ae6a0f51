// SPDX-License-Identifier: GPL-2.0
/* Fail each allocation and each user copy of each request in turn. Needs the debug kernel. */
#include <kselftest_harness.h>

#include "kmod/device.h"

FIXTURE(faults)
{
	int fail_nth;
};

FIXTURE_SETUP(faults)
{
	open_domain();
	ASSERT_TRUE(write_file("/sys/kernel/debug/failslab/ignore-gfp-wait", "N"));
	ASSERT_TRUE(write_file("/sys/kernel/debug/failslab/verbose", "0"));
	ASSERT_TRUE(write_file("/sys/kernel/debug/fail_usercopy/verbose", "0"));
	self->fail_nth = open("/proc/thread-self/fail-nth", O_RDWR);
	ASSERT_GE(self->fail_nth, 0);
}

FIXTURE_TEARDOWN(faults)
{
}

struct outcome {
	int result; /* of the first try that met no fault */
	int allocations;
	int copies;
	__u64 domain; /* that the last try of an attach joined */
};

/* True if the fault was still to come, in which case these calls may meet it. */
static bool disarm(int fail_nth)
{
	char left[16];
	bool unused = pread(fail_nth, left, sizeof(left), 0) < 0 || left[0] != '0';

	while (write(fail_nth, "0", 1) != 1)
		;
	return unused;
}

static struct outcome sweep(int fail_nth, unsigned long command, const void *args)
{
	long threads = module_stat("threads"), domains = module_stat("domains");
	struct outcome outcome = {};

	for (int step = 1;; step++) {
		union request r;
		char text[16];
		int length = snprintf(text, sizeof(text), "%d", step);

		memcpy(&r, args, _IOC_SIZE(command));
		require(write(fail_nth, text, length) == length);
		outcome.result = request(command, &r);
		outcome.domain = r.attach.domain;
		if (disarm(fail_nth))
			return outcome;

		/* A failure of kmemleak's own allocation goes unnoticed, and the request succeeds. */
		if (outcome.result == -ENOMEM)
			outcome.allocations++;
		else if (outcome.result == -EFAULT)
			outcome.copies++;
		else if (command == MARKLOCK_IOC_ATTACH)
			require(!detach(r.attach.domain));
		require(module_stat("threads") == threads && module_stat("domains") == domains);
		require(!module_stat("monitors"));
	}
}

/*
 * The allocator's own occasional allocations shift the steps, and a sweep that meets one can skip a
 * step of ours. So sweep until two in a row agree.
 */
static struct outcome sweep_attach(int fail_nth, const struct marklock_attach *args)
{
	struct outcome last, outcome = sweep(fail_nth, MARKLOCK_IOC_ATTACH, args);

	do {
		last = outcome;
		if (!last.result)
			require(!detach(last.domain));
		outcome = sweep(fail_nth, MARKLOCK_IOC_ATTACH, args);
	} while (outcome.allocations != last.allocations || outcome.copies != last.copies);
	return outcome;
}

TEST_F(faults, first_attach)
{
	struct marklock_attach args = attach_args(memory, SELF);
	struct outcome outcome;

	ASSERT_EQ(0, detach(domain));
	outcome = sweep_attach(self->fail_nth, &args);
	EXPECT_EQ(0, outcome.result);
	EXPECT_EQ(4, outcome.allocations);
	EXPECT_EQ(3, outcome.copies);
}

TEST_F(faults, attach_beside_others)
{
	struct marklock_attach args = attach_args(memory, SELF);
	struct outcome outcome;

	bystander(2);
	ASSERT_GT(attach(memory + PAGE, SELF), 0);
	ASSERT_EQ(0, detach(domain));
	outcome = sweep_attach(self->fail_nth, &args);
	EXPECT_EQ(0, outcome.result);
	EXPECT_EQ(1, outcome.allocations);
	EXPECT_EQ(MARKLOCK_THREAD_RUNNING, state_of(SELF));
}

TEST_F(faults, park)
{
	struct marklock_park args = timed_park(0);
	struct outcome outcome;

	bucket(LOCK)->strays = 0; /* so that no page fault allocates */
	outcome = sweep(self->fail_nth, MARKLOCK_IOC_PARK, &args);
	EXPECT_EQ(MARKLOCK_ANSWER | MARKLOCK_WOKE_TIMEOUT, outcome.result);
	EXPECT_EQ(1, outcome.allocations);
	EXPECT_GE(outcome.copies, 1);
}

/* Returns 1 for ENOMEM. The descriptor is new, as one that had its buffer would skip a step. */
static int read_failing(int fail_nth, int step, bool *unused)
{
	int fd = open("/proc/marklock/monitors", O_RDONLY);
	char text[1024] = "";
	ssize_t length;
	int refused;

	require(fd >= 0 && dprintf(fail_nth, "%d", step) > 0);
	length = read(fd, text, sizeof(text) - 1);
	refused = length < 0 && errno == ENOMEM;
	*unused = disarm(fail_nth);
	require(length < 0 ? !*unused : strstr(text, "contenders=1") != NULL);
	close(fd);
	return refused;
}

/* A read makes five allocations. A new slab now and then shifts the steps, so each is repeated. */
TEST_F(faults, reading_proc)
{
	const int tries = 32;
	int refusals = 0;
	bool unused = false;

	contender(2, LOCK, 1);
	for (int step = 1; !unused; step++) {
		for (int i = 0; i < tries; i++)
			refusals += read_failing(self->fail_nth, step, &unused);
	}
	EXPECT_GT(refusals, 4 * tries);
}

TEST_F(faults, the_rest_allocate_nothing)
{
	const unsigned long commands[] = { MARKLOCK_IOC_WAKE, MARKLOCK_IOC_NOTIFY,
					   MARKLOCK_IOC_QUERY, MARKLOCK_IOC_DETACH };
	union request r;

	memset(&r, 0, sizeof(r));
	r.domain = domain;
	bucket(0)->strays = 0; /* so that no page fault allocates */
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		struct outcome outcome = sweep(self->fail_nth, commands[i], &r);

		require(!(outcome.result & ~MARKLOCK_ANSWER) && !outcome.allocations);
		EXPECT_EQ(_IOC_DIR(commands[i]) & _IOC_READ ? 3 : 1, outcome.copies);
	}
}

TEST_HARNESS_MAIN
