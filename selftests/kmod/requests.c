// SPDX-License-Identifier: GPL-2.0
/* A request that is wrong in exactly one way gets its errno and changes nothing. */
#include <kselftest_harness.h>

#include "kmod/device.h"

#define CONTENDER 2
#define WAITER	  3

/* In an order in which all of them succeed. */
static const unsigned long commands[] = {
	MARKLOCK_IOC_ATTACH,	MARKLOCK_IOC_PARK,   MARKLOCK_IOC_WAKE,	  MARKLOCK_IOC_NOTIFY,
	MARKLOCK_IOC_HANDSHAKE, MARKLOCK_IOC_QUERY,  MARKLOCK_IOC_REPORT, MARKLOCK_IOC_WATCH,
	MARKLOCK_IOC_RAISE,	MARKLOCK_IOC_DETACH,
};

/* A request that would change a queue or a counter, if it is one that can. */
static union request valid(unsigned long command)
{
	union request r;

	memset(&r, 0, sizeof(r));
	r.domain = domain;
	if (command == MARKLOCK_IOC_ATTACH)
		r.attach = view_args(memory + PAGE, SELF);
	else if (command == MARKLOCK_IOC_PARK)
		r.park = timed_park(1);
	else if (command == MARKLOCK_IOC_WAKE)
		r.wake.lock = LOCK;
	else if (command == MARKLOCK_IOC_NOTIFY)
		r.notify = notify_args(0);
	else if (command == MARKLOCK_IOC_HANDSHAKE)
		r.handshake.thread = CONTENDER;
	else if (command == MARKLOCK_IOC_QUERY)
		r.query.thread = CONTENDER;
	else if (command == MARKLOCK_IOC_REPORT)
		r.report.owner = CONTENDER;
	return r;
}

static void populate(void)
{
	open_domain();
	/* Some tests detach, and a lock whose holder is gone would have its contender woken. */
	tables->data[0] = HELD_BY(WAITER);
	waiter(WAITER, LOCK, SET, 2);
	contender(CONTENDER, LOCK, 1);
}

static int refusal(unsigned long command, void *args)
{
	char *before = strdup(read_file("/proc/marklock/stats"));
	struct marklock_raise any = { .domain = domain };
	int result = request(command, args);

	require(before && !strcmp(before, read_file("/proc/marklock/stats")));
	require(state_of(CONTENDER) == MARKLOCK_THREAD_ENTERING);
	require(state_of(WAITER) == MARKLOCK_THREAD_WAITING);
	require(flags_of(CONTENDER) == CONTENDING && flags_of(WAITER) == IDLING);
	require(contenders_at(LOCK) == 1 && waiters_at(SET) == 1);
	require(!answer(MARKLOCK_IOC_RAISE, &any));
	free(before);
	return result;
}

#define EXPECT_SPOILED(err, command, start, field, value)                        \
	do {                                                                     \
		union request sent = (start), back;                              \
                                                                                 \
		sent.field = (value);                                            \
		memcpy(&back, &sent, sizeof(back));                              \
		EXPECT_EQ(-(err), refusal(MARKLOCK_IOC_##command, &back));       \
		EXPECT_EQ(0, memcmp(&sent.park, &back.park, sizeof(back.park))); \
	} while (0)

#define EXPECT_REFUSED(err, command, field, value) \
	EXPECT_SPOILED(err, command, valid(MARKLOCK_IOC_##command), field, value)

TEST(unspoiled_requests_succeed)
{
	populate();
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		union request r = valid(commands[i]);
		int expected = 0;

		if (commands[i] == MARKLOCK_IOC_PARK)
			expected = MARKLOCK_ANSWER | MARKLOCK_WOKE_TIMEOUT;
		else if (commands[i] == MARKLOCK_IOC_WATCH)
			expected = MARKLOCK_ANSWER;
		else if (commands[i] == MARKLOCK_IOC_WAKE || commands[i] == MARKLOCK_IOC_NOTIFY ||
			 commands[i] == MARKLOCK_IOC_RAISE)
			expected = MARKLOCK_ANSWER | 1;
		EXPECT_EQ(expected, request(commands[i], &r));
	}
}

TEST(unknown_flag)
{
	populate();
	for (__u32 bit = 1; bit; bit <<= 1) {
		if (bit > MARKLOCK_ATTACH_SHARED)
			EXPECT_REFUSED(EINVAL, ATTACH, attach.flags, MARKLOCK_ATTACH_SHARED | bit);
		if (bit > MARKLOCK_PARK_ORDINARY)
			EXPECT_REFUSED(EINVAL, PARK, park.flags, MARKLOCK_PARK_TIMED | bit);
		if (bit > MARKLOCK_WAKE_THREAD)
			EXPECT_REFUSED(EINVAL, WAKE, wake.flags, bit);
		if (bit > MARKLOCK_HANDSHAKE_DOMAIN)
			EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.flags, bit);
		if (bit > MARKLOCK_DETACH_CLOSE)
			EXPECT_REFUSED(EINVAL, DETACH, detach.flags, bit);
		if (bit > MARKLOCK_NOTIFY_HELD)
			EXPECT_REFUSED(EINVAL, NOTIFY, notify.flags, bit);
		EXPECT_REFUSED(EINVAL, QUERY, query.flags, bit);
		EXPECT_REFUSED(EINVAL, REPORT, report.flags, bit);
		EXPECT_REFUSED(EINVAL, WATCH, watch.flags, bit);
		if (bit > MARKLOCK_RAISE_PROBE)
			EXPECT_REFUSED(EINVAL, RAISE, raise.flags, bit);
	}
}

TEST(padding)
{
	populate();
	EXPECT_REFUSED(EINVAL, DETACH, detach.padding, 1);
	EXPECT_REFUSED(EINVAL, WAKE, wake.padding, 1);
	EXPECT_REFUSED(EINVAL, WAKE, wake.before.padding, 1);
	EXPECT_REFUSED(EINVAL, NOTIFY, notify.before.padding, 1);
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.padding, 1);
	EXPECT_REFUSED(EINVAL, RAISE, raise.padding, 1);
}

TEST(version)
{
	populate();
	EXPECT_REFUSED(EPROTONOSUPPORT, ATTACH, attach.version, MARKLOCK_ABI_VERSION - 1);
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
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.thread, 0);
	EXPECT_REFUSED(EINVAL, HANDSHAKE, handshake.flags, MARKLOCK_HANDSHAKE_DOMAIN);
	EXPECT_REFUSED(EINVAL, REPORT, report.event, MARKLOCK_EVENT_BULK_REBIAS);
	EXPECT_REFUSED(EINVAL, REPORT, report.owner, 1U << 21);
}

TEST(number_out_of_range)
{
	populate();
	EXPECT_REFUSED(EINVAL, PARK, park.priority, MARKLOCK_PRIORITY_MAX + 1);
	EXPECT_REFUSED(EINVAL, PARK, park.cell, MARKLOCK_CELLS + 1);
	EXPECT_REFUSED(EINVAL, WAKE, wake.before.priority, MARKLOCK_PRIORITY_MAX + 1);
	EXPECT_REFUSED(EINVAL, NOTIFY, notify.before.priority, MARKLOCK_PRIORITY_MAX + 1);
}

TEST(field_that_a_flag_rules_out)
{
	union request nap,
		by_thread = { .wake = { .thread = CONTENDER, .flags = MARKLOCK_WAKE_THREAD } };

	populate();
	nap = valid(MARKLOCK_IOC_PARK);
	nap.park.deadline = 0;
	nap.park.flags |= MARKLOCK_PARK_NO_QUEUE;
	EXPECT_SPOILED(EINVAL, PARK, nap, park.cell, 1);
	EXPECT_SPOILED(EINVAL, PARK, nap, park.flags,
		       MARKLOCK_PARK_NO_QUEUE | MARKLOCK_PARK_REALTIME);
	EXPECT_EQ(MARKLOCK_WOKE_TIMEOUT, park(nap.park));

	by_thread.domain = domain;
	EXPECT_SPOILED(EINVAL, WAKE, by_thread, wake.thread, 0);
	EXPECT_SPOILED(EINVAL, WAKE, by_thread, wake.lock, LOCK);
	EXPECT_SPOILED(EINVAL, WAKE, by_thread, wake.before.ticket, 1);
	EXPECT_SPOILED(EINVAL, WAKE, by_thread, wake.flags,
		       MARKLOCK_WAKE_THREAD | MARKLOCK_WAKE_ANYWHERE << 1);
	EXPECT_EQ(CONTENDER, wake_with(by_thread.wake));
}

TEST(bulk_report_with_a_lock_or_an_unknown_event)
{
	union request bulk;

	populate();
	bulk = valid(MARKLOCK_IOC_REPORT);
	bulk.report.event = MARKLOCK_EVENT_BULK_REVOKE;
	bulk.report.owner = 0;
	EXPECT_SPOILED(EINVAL, REPORT, bulk, report.lock, LOCK);
	EXPECT_SPOILED(EINVAL, REPORT, bulk, report.event, UINT32_MAX);
	EXPECT_EQ(0, request(MARKLOCK_IOC_REPORT, &bulk));
}

TEST(tables_out_of_place)
{
	const size_t buckets_size = sizeof(tables->header.buckets);
	struct marklock_attach good;

	populate();
	good = valid(MARKLOCK_IOC_ATTACH).attach;
	EXPECT_REFUSED(EINVAL, ATTACH, attach.slot, good.slot + 4);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.slot, good.base - 8);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.slot,
		       good.base + TABLES_SIZE - sizeof(struct marklock_slot) + 8);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.buckets, good.buckets + 4);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.buckets, good.base - 8);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.buckets, good.base + TABLES_SIZE - buckets_size + 8);
	EXPECT_REFUSED(EINVAL, ATTACH, attach.data_offset, ~0ULL);
	EXPECT_REFUSED(EINVAL, WATCH, watch.entry, good.base + 4);
}

TEST(park_without_tables)
{
	struct marklock_attach args;

	populate();
	args = attach_args(memory, SELF);
	args.slot = 0;
	require(!detach(domain) && !request(MARKLOCK_IOC_ATTACH, &args));
	EXPECT_REFUSED(EINVAL, PARK, domain, domain);

	args = attach_args(memory, SELF);
	args.buckets = 0;
	require(!detach(domain) && !request(MARKLOCK_IOC_ATTACH, &args));
	EXPECT_REFUSED(EINVAL, PARK, park.cell, 1);
}

TEST(bad_base)
{
	union request bare;

	populate();
	bare.park = (struct marklock_park){};
	bare.attach = attach_args(memory + PAGE, SELF);
	EXPECT_SPOILED(EFAULT, ATTACH, bare, attach.base, 0);
	EXPECT_SPOILED(EFAULT, ATTACH, bare, attach.base, 0xffffffff81000000);
	EXPECT_SPOILED(EINVAL, ATTACH, bare, attach.base, (uintptr_t)memory + PAGE + 4);
	EXPECT_SPOILED(EACCES, ATTACH, bare, attach.base,
		       (uintptr_t)map(PROT_READ, MAP_SHARED) + PAGE);
}

TEST(stale_state)
{
	struct marklock_park args;

	populate();
	args = timed_park(INT64_MAX);
	args.cell = 1;
	bucket(LOCK)->cells[0] = SELF;
	set_state(SELF, CONTENDING);
	EXPECT_EQ(MARKLOCK_ANSWER | MARKLOCK_WOKE_CHANGED, refusal(MARKLOCK_IOC_PARK, &args));
	EXPECT_EQ(SELF, bucket(LOCK)->cells[0]);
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
	writable = memory + LOCK;
	read_only = map(PROT_READ, MAP_SHARED) + LOCK;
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
		EXPECT_REFUSED(ENOENT, WATCH, domain, others[i]);
		EXPECT_REFUSED(ENOENT, RAISE, domain, others[i]);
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
