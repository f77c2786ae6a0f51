// SPDX-License-Identifier: GPL-2.0
/* A request that is wrong in exactly one way gets its errno and changes nothing. */
#include <kselftest_harness.h>

#include "kmod/device.h"

#define CONTENDER 2
#define WAITER	  3

/* In an order in which all of them succeed. */
static const unsigned long commands[] = {
	MARKLOCK_IOC_ATTACH,	MARKLOCK_IOC_PARK,  MARKLOCK_IOC_WAKE,	 MARKLOCK_IOC_NOTIFY,
	MARKLOCK_IOC_HANDSHAKE, MARKLOCK_IOC_QUERY, MARKLOCK_IOC_REPORT, MARKLOCK_IOC_DETACH,
};

/* A request that would change a queue or a counter, if it is one that can. */
static union request valid(unsigned long command)
{
	union request r;

	memset(&r, 0, sizeof(r));
	r.domain = domain;
	if (command == MARKLOCK_IOC_ATTACH)
		r.attach = attach_args(memory + PAGE, SELF);
	else if (command == MARKLOCK_IOC_PARK)
		r.park = timed_park(1);
	else if (command == MARKLOCK_IOC_WAKE)
		r.wake.lock = LOCK;
	else if (command == MARKLOCK_IOC_NOTIFY)
		r.notify = (struct marklock_notify){ .domain = domain, .lock = LOCK, .ticket = 9 };
	else if (command == MARKLOCK_IOC_HANDSHAKE)
		r.handshake.thread = CONTENDER;
	else if (command == MARKLOCK_IOC_QUERY)
		r.query.thread = CONTENDER;
	else if (command == MARKLOCK_IOC_REPORT)
		r.report.owner = CONTENDER;
	return r;
}

/* A sleeper counts itself after it is queued, so wait until both sleep. */
static void populate(void)
{
	struct sleeper *first, *second;

	open_domain();
	first = contender(CONTENDER, LOCK, 1);
	second = waiter(WAITER, LOCK, 0, 2);
	AWAIT(is_asleep(first->tid) && is_asleep(second->tid));
}

static int refusal(unsigned long command, void *args)
{
	char *before = strdup(read_file("/proc/marklock/stats"));
	int result = request(command, args);

	require(before && !strcmp(before, read_file("/proc/marklock/stats")));
	require(state_of(CONTENDER) == MARKLOCK_THREAD_ENTERING);
	require(state_of(WAITER) == MARKLOCK_THREAD_WAITING);
	free(before);
	return result;
}

#define EXPECT_REFUSED(err, command, field, value)                               \
	do {                                                                     \
		union request sent = valid(MARKLOCK_IOC_##command), back;        \
                                                                                 \
		sent.field = (value);                                            \
		memcpy(&back, &sent, sizeof(back));                              \
		EXPECT_EQ(-(err), refusal(MARKLOCK_IOC_##command, &back));       \
		EXPECT_EQ(0, memcmp(&sent.park, &back.park, sizeof(back.park))); \
	} while (0)

TEST(unspoiled_requests_succeed)
{
	populate();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		union request r = valid(commands[i]);
		int expected = commands[i] == MARKLOCK_IOC_PARK ?
				       -ETIMEDOUT :
				       commands[i] == MARKLOCK_IOC_NOTIFY;

		EXPECT_EQ(expected, request(commands[i], &r));
	}
}

TEST(unknown_flag)
{
	populate();
	for (__u32 bit = 1; bit; bit <<= 1) {
		if (bit > MARKLOCK_ATTACH_SHARED)
			EXPECT_REFUSED(EINVAL, ATTACH, attach.flags, MARKLOCK_ATTACH_SHARED | bit);
		if (bit > MARKLOCK_PARK_BRIEF)
			EXPECT_REFUSED(EINVAL, PARK, park.flags, MARKLOCK_PARK_TIMED | bit);
		if (bit > MARKLOCK_WAKE_THREAD)
			EXPECT_REFUSED(EINVAL, WAKE, wake.flags, bit);
		if (bit > MARKLOCK_HANDSHAKE_DOMAIN)
			EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.flags, bit);
		if (bit > MARKLOCK_DETACH_CLOSE)
			EXPECT_REFUSED(EINVAL, DETACH, detach.flags, bit);
		EXPECT_REFUSED(EINVAL, NOTIFY, notify.flags, bit);
		EXPECT_REFUSED(EINVAL, QUERY, query.flags, bit);
		EXPECT_REFUSED(EINVAL, REPORT, report.flags, bit);
	}
}

TEST(padding)
{
	populate();
	EXPECT_REFUSED(EINVAL, DETACH, detach.padding, 1);
	EXPECT_REFUSED(EINVAL, WAKE, wake.padding, 1);
	EXPECT_REFUSED(EINVAL, NOTIFY, notify.padding, 1);
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.padding, 1);
}

TEST(version)
{
	populate();
	EXPECT_REFUSED(EPROTONOSUPPORT, ATTACH, attach.version, 0);
	EXPECT_REFUSED(EPROTONOSUPPORT, ATTACH, attach.version, MARKLOCK_ABI_VERSION + 1);
}

TEST(fields_that_disagree)
{
	populate();
	EXPECT_REFUSED(EINVAL, ATTACH, attach.thread, 0);
	EXPECT_REFUSED(EINVAL, PARK, park.set, 1);
	EXPECT_REFUSED(EINVAL, PARK, park.flags, 0);
	EXPECT_REFUSED(EINVAL, PARK, park.deadline, 1ULL << 63);
	EXPECT_REFUSED(EINVAL, WAKE, wake.thread, CONTENDER);
	EXPECT_REFUSED(EINVAL, WAKE, wake.flags, MARKLOCK_WAKE_THREAD);
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.thread, 0);
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.flags, MARKLOCK_HANDSHAKE_DOMAIN);
	EXPECT_REFUSED(EINVAL, REPORT, report.event, MARKLOCK_EVENT_BULK_REBIAS);
	EXPECT_REFUSED(EINVAL, REPORT, report.event, MARKLOCK_EVENT_BULK_REVOKE + 1);
	EXPECT_REFUSED(EINVAL, REPORT, report.owner, 1U << 21);
}

TEST(bad_address_in_a_field)
{
	populate();
	EXPECT_REFUSED(EFAULT, ATTACH, attach.base, 0);
	EXPECT_REFUSED(EFAULT, ATTACH, attach.base, 0xffffffff81000000);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.base, (uintptr_t)memory + PAGE + 4);
	EXPECT_REFUSED(EACCES, ATTACH, attach.base, (uintptr_t)map(PROT_READ, MAP_SHARED) + PAGE);
	EXPECT_REFUSED(EFAULT, PARK, park.guard, 0);
	EXPECT_REFUSED(EFAULT, PARK, park.guard, 0xffffffff81000000);
	EXPECT_REFUSED(EFAULT, PARK, park.guard, (uintptr_t)map(PROT_NONE, MAP_SHARED));
	EXPECT_REFUSED(EINVAL, PARK, park.guard, (uintptr_t)memory + 2);
}

TEST(stale_news)
{
	populate();
	EXPECT_REFUSED(EAGAIN, PARK, park.expected, 1);
	EXPECT_REFUSED(EOWNERDEAD, PARK, park.holder, 99);
}

TEST(unreadable_request)
{
	void *pages = shared_memory(2 * PAGE);

	populate();
	ASSERT_EQ(0, mprotect(pages + PAGE, PAGE, PROT_NONE));
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		size_t readable = _IOC_SIZE(commands[i]) - 1;
		union request r = valid(commands[i]);

		EXPECT_EQ(-EFAULT, refusal(commands[i], NULL));
		EXPECT_EQ(-EFAULT,
			  refusal(commands[i], memcpy(pages + PAGE - readable, &r, readable)));
	}
}

TEST(read_only_request_with_results)
{
	union request *writable;
	void *read_only;

	populate();
	writable = memory + PAGE;
	read_only = map(PROT_READ, MAP_SHARED) + PAGE;
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		*writable = valid(commands[i]);
		if (_IOC_DIR(commands[i]) & _IOC_READ)
			EXPECT_EQ(-EFAULT, refusal(commands[i], read_only));
	}
}

TEST(unknown_command)
{
	populate();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		union request r = valid(commands[i]);

		EXPECT_EQ(-ENOTTY, refusal(commands[i] ^ (0x40 << _IOC_NRSHIFT), &r));
		EXPECT_EQ(-ENOTTY, refusal(commands[i] ^ (1 << _IOC_TYPESHIFT), &r));
		EXPECT_EQ(-ENOTTY, refusal(commands[i] + (8 << _IOC_SIZESHIFT), &r));
		EXPECT_EQ(-ENOTTY, refusal(commands[i] ^ (_IOC_READ << _IOC_DIRSHIFT), &r));
	}
}

TEST(domain_that_the_caller_is_not_in)
{
	__u64 others[] = { 0, 0, ~0ULL };

	populate();
	others[0] = attach(memory + PAGE, SELF);
	ASSERT_EQ(0, detach(others[0]));
	for (size_t i = 0; i < ARRAY_SIZE(others); i++) {
		EXPECT_REFUSED(ENOENT, DETACH, domain, others[i]);
		EXPECT_REFUSED(ENOENT, PARK, domain, others[i]);
		EXPECT_REFUSED(ENOENT, WAKE, domain, others[i]);
		EXPECT_REFUSED(ENOENT, NOTIFY, domain, others[i]);
		EXPECT_REFUSED(ENOENT, HANDSHAKE, domain, others[i]);
		EXPECT_REFUSED(ENOENT, QUERY, domain, others[i]);
		EXPECT_REFUSED(ENOENT, REPORT, domain, others[i]);
	}
}

TEST(attaching_twice)
{
	struct marklock_attach again;

	populate();
	again = attach_args(memory, 99);
	EXPECT_EQ(-EEXIST, refusal(MARKLOCK_IOC_ATTACH, &again));
	ASSERT_EQ(0, detach(domain));
	EXPECT_EQ(-EEXIST, attach(memory, CONTENDER));
	EXPECT_EQ((long)domain, attach(memory, SELF));
}

TEST_HARNESS_MAIN
