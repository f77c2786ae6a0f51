// SPDX-License-Identifier: GPL-2.0
/*
 * A 32-bit and a 64-bit process in one region. Each test runs with the two in both roles, while
 * this process only looks on.
 */
#include <marklock/word.h>
#include <signal.h>
#include <sys/socket.h>

#include "kselftest_harness.h"

#include "compat/peer.h"
#include "support/support.h"

struct peer {
	pid_t pid;
	int socket;
};

static void begin(const struct peer *peer, uint8_t request)
{
	require(write(peer->socket, &request, 1) == 1);
}

static int64_t result(const struct peer *peer)
{
	int64_t answer;

	require(read(peer->socket, &answer, sizeof(answer)) == sizeof(answer));
	return answer;
}

static int64_t call(const struct peer *peer, enum peer_request request)
{
	begin(peer, request);
	return result(peer);
}

/* Returns once the peer has the region open. */
static struct peer start_peer(int bits, const char *path)
{
	char *self = realpath("/proc/self/exe", NULL);
	char program[PATH_MAX];
	struct peer peer;
	int ends[2];

	require(self && !socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends));
	snprintf(program, sizeof(program), "%s-peer%d", self, bits);
	free(self);

	peer = (struct peer){ .pid = fork_child(), .socket = ends[0] };
	if (!peer.pid) {
		require(dup2(ends[1], STDIN_FILENO) >= 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
		require(!execl(program, program, path, NULL));
	}
	close(ends[1]);
	require(call(&peer, PEER_BITS) == bits);
	return peer;
}

static void kill_peer(const struct peer *peer)
{
	require(!kill(peer->pid, SIGKILL) && child_status(peer->pid) == 128 + SIGKILL);
}

static int64_t slot_of(const struct peer *peer)
{
	int64_t identity = call(peer, PEER_IDENTITY);

	require(identity);
	return identity & MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS);
}

FIXTURE(abis)
{
	struct peer maker;
	struct peer joiner;
	marklock_region_t *region;
	const struct peer_data *data;
};

FIXTURE_VARIANT(abis)
{
	int maker_bits;
	int joiner_bits;
};

FIXTURE_VARIANT_ADD(abis, made_by_32){ 32, 64 };
FIXTURE_VARIANT_ADD(abis, made_by_64){ 64, 32 };

FIXTURE_SETUP(abis)
{
	const struct marklock_region_options onlooker = { .read_only = true };
	char path[PATH_MAX];

	scratch_path(path);
	self->maker = start_peer(variant->maker_bits, path);
	self->joiner = start_peer(variant->joiner_bits, path);
	require(!marklock_region_open_with(path, &onlooker, &self->region));
	require(!unlink(path));
	self->data = marklock_region_data(self->region);
}

FIXTURE_TEARDOWN(abis)
{
}

TEST_F(abis, both_have_the_back_end_under_test)
{
	bool module = !strcmp(marklock_backend(), "module");

	EXPECT_EQ(module, call(&self->maker, PEER_USES_MODULE));
	EXPECT_EQ(module, call(&self->joiner, PEER_USES_MODULE));
}

TEST_F(abis, counts_are_exact)
{
	begin(&self->maker, PEER_COUNT);
	ASSERT_EQ(0, call(&self->joiner, PEER_COUNT));
	ASSERT_EQ(0, result(&self->maker));
	EXPECT_EQ(2 * PEER_ROUNDS, self->data->count);
}

TEST_F(abis, a_holder_excludes_and_then_wakes)
{
	ASSERT_EQ(0, call(&self->maker, PEER_ENTER));
	EXPECT_EQ(EBUSY, call(&self->joiner, PEER_TRY_ENTER));
	EXPECT_EQ(EPERM, call(&self->joiner, PEER_EXIT));
	EXPECT_EQ(ETIMEDOUT, call(&self->joiner, PEER_ENTER_BRIEFLY));

	begin(&self->joiner, PEER_ENTER);
	AWAIT(info_of(&self->data->lock).contenders == 1);
	ASSERT_EQ(0, call(&self->maker, PEER_EXIT));
	ASSERT_EQ(0, result(&self->joiner));
	EXPECT_EQ(self->joiner.pid, info_of(&self->data->lock).owner.pid);
	EXPECT_EQ(ETIMEDOUT, call(&self->joiner, PEER_WAIT_BRIEFLY));
}

static void wait_and_notify(const struct peer *waiter, enum peer_request wait,
			    const struct peer *notifier, enum peer_request notify)
{
	require(!call(waiter, PEER_ENTER));
	begin(waiter, wait);
	/* Only the wait lets this in. */
	require(!call(notifier, PEER_ENTER));
	require(!call(notifier, notify));
	require(!call(notifier, PEER_EXIT));
	require(!result(waiter));
	require(!call(waiter, PEER_EXIT));
}

TEST_F(abis, each_notifies_the_other)
{
	wait_and_notify(&self->maker, PEER_WAIT, &self->joiner, PEER_NOTIFY);
	wait_and_notify(&self->joiner, PEER_WAIT, &self->maker, PEER_NOTIFY);
}

TEST_F(abis, each_notifies_the_other_on_a_condition)
{
	wait_and_notify(&self->maker, PEER_COND_WAIT, &self->joiner, PEER_COND_NOTIFY);
	wait_and_notify(&self->joiner, PEER_COND_WAIT, &self->maker, PEER_COND_NOTIFY);
}

TEST_F(abis, hashes_are_equal)
{
	int64_t hash;

	ASSERT_EQ(0, call(&self->maker, PEER_ENTER));
	hash = call(&self->joiner, PEER_HASH);
	EXPECT_NE(0, hash);
	EXPECT_EQ(hash, call(&self->maker, PEER_HASH));
	ASSERT_EQ(0, call(&self->maker, PEER_EXIT));
	EXPECT_EQ(hash, call(&self->maker, PEER_HASH));
	EXPECT_EQ(hash, call(&self->joiner, PEER_HASH));
}

TEST_F(abis, a_sleeper_recovers_from_a_death)
{
	ASSERT_EQ(0, call(&self->maker, PEER_ENTER));
	begin(&self->joiner, PEER_ENTER);
	AWAIT(info_of(&self->data->lock).contenders == 1);
	kill_peer(&self->maker);

	ASSERT_EQ(EOWNERDEAD, result(&self->joiner));
	EXPECT_EQ(self->maker.pid, info_of(&self->data->lock).last_dead.pid);
	EXPECT_EQ(0, call(&self->joiner, PEER_CONSISTENT));
	EXPECT_EQ(0, call(&self->joiner, PEER_EXIT));
	EXPECT_EQ(0, call(&self->joiner, PEER_ENTER));
}

TEST_F(abis, a_latecomer_recovers_from_a_death)
{
	ASSERT_NE(slot_of(&self->maker), slot_of(&self->joiner));
	ASSERT_EQ(0, call(&self->joiner, PEER_ENTER));
	kill_peer(&self->joiner);
	EXPECT_EQ(EOWNERDEAD, call(&self->maker, PEER_TRY_ENTER));
}

TEST_F(abis, a_released_slot_is_reused)
{
	int64_t slot = slot_of(&self->maker);

	ASSERT_EQ(0, call(&self->maker, PEER_CLOSE));
	ASSERT_EQ(0, child_status(self->maker.pid));
	ASSERT_EQ(slot, slot_of(&self->joiner));

	/* The slot still tells of its thread's death, whatever the other ABI left in it. */
	ASSERT_EQ(0, call(&self->joiner, PEER_ENTER));
	EXPECT_TRUE(info_of(&self->data->lock).owner.alive);
	kill_peer(&self->joiner);
	EXPECT_FALSE(info_of(&self->data->lock).owner.alive);
}

TEST_F(abis, a_dead_holders_slot_is_reused)
{
	int64_t slot = slot_of(&self->maker);

	ASSERT_EQ(0, call(&self->maker, PEER_ENTER));
	kill_peer(&self->maker);
	ASSERT_EQ(slot, slot_of(&self->joiner));
	EXPECT_EQ(EPERM, call(&self->joiner, PEER_EXIT));
	EXPECT_EQ(EOWNERDEAD, call(&self->joiner, PEER_ENTER));
}

TEST_F(abis, one_grows_the_region_for_both)
{
	ASSERT_EQ(0, call(&self->joiner, PEER_GROW));
	EXPECT_EQ(PEER_MAX_SIZE, call(&self->maker, PEER_SIZE));
	ASSERT_EQ(0, call(&self->maker, PEER_TRY_LAST));
	EXPECT_EQ(EBUSY, call(&self->joiner, PEER_TRY_LAST));
	kill_peer(&self->maker);
	EXPECT_EQ(EOWNERDEAD, call(&self->joiner, PEER_TRY_LAST));
}

TEST_HARNESS_MAIN
