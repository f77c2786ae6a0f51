// SPDX-License-Identifier: GPL-2.0
/* The examples check themselves. This runs them as a user would. */
#include <fcntl.h>
#include <kselftest_harness.h>
#include <libgen.h>

#include "support/support.h"

static char output[65536];

#define RUN(...)     run((const char *[]){ __VA_ARGS__, NULL })
#define KVTABLE(...) RUN("kvtable", self->path, __VA_ARGS__)
#define EXPECT_OUTPUT(text)                   \
	EXPECT_NE(NULL, strstr(output, text)) \
	TH_LOG("the output was:\n%s", output)

/* Returns the status, and leaves both streams in output. */
static int run(const char **argv)
{
	char self[PATH_MAX] = "", path[2 * PATH_MAX];
	size_t length = 0;
	ssize_t got;
	int pipes[2];
	pid_t child;

	require(readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	snprintf(path, sizeof(path), "%s/../examples/%s", dirname(self), argv[0]);
	require(!pipe2(pipes, O_CLOEXEC));
	child = fork_child();
	if (!child) {
		dup2(pipes[1], STDOUT_FILENO);
		dup2(pipes[1], STDERR_FILENO);
		require(!execv(path, (char **)argv));
	}
	close(pipes[1]);
	while ((got = read(pipes[0], output + length, sizeof(output) - 1 - length)) > 0)
		length += (size_t)got;
	output[length] = '\0';
	close(pipes[0]);
	return child_status(child);
}

TEST(jobqueue)
{
	EXPECT_EQ(0, RUN("jobqueue"));
	EXPECT_OUTPUT("20000 of 20000 jobs done exactly once; 1 worker killed, 1 repair");
	EXPECT_OUTPUT(marklock_backend());
}

TEST(cache)
{
	expect_rescues();
	EXPECT_EQ(0, RUN("cache"));
	EXPECT_OUTPUT("2 workers gave only right answers; 2 were killed, which took 1 repair");
}

TEST(server)
{
	EXPECT_EQ(0, RUN("server"));
	EXPECT_OUTPUT("900 + 100 in the accounts after 1 repair; SIGTERM ended 2 blocked workers");
}

TEST(growlog)
{
	EXPECT_EQ(0, RUN("growlog"));
	EXPECT_OUTPUT("30000 of 30000 entries in order; the region grew from 4096 to 262144 bytes");
}

TEST(twomaps)
{
	EXPECT_EQ(0, RUN("twomaps"));
	EXPECT_OUTPUT("at depth 2;");
}

TEST(eventloop)
{
	expect_rescues();
	EXPECT_EQ(0, RUN("eventloop"));
	EXPECT_OUTPUT("100 of 100 messages in order, and then the sender's death");
}

TEST(states)
{
	EXPECT_EQ(0, RUN("states"));
	for (enum marklock_state state = 0; state <= MARKLOCK_MARKED; state++) {
		char line[32];

		snprintf(line, sizeof(line), "\n%s", marklock_state_name(state));
		EXPECT_OUTPUT(line);
	}
	EXPECT_OUTPUT("21 revocations, 1 bulk rebias, 0 bulk revoke");
	EXPECT_OUTPUT("41 revocations, 1 bulk rebias, 1 bulk revoke");
}

/* A million, except with the module, whose tests run in an emulator. */
TEST(collector_on_a_large_heap)
{
	const char *objects = strcmp(marklock_backend(), "module") ? "1000000" : "50000";
	char line[64];

	EXPECT_EQ(0, RUN("collector", objects, "2"));
	snprintf(line, sizeof(line), "collection 2 moved %s objects", objects);
	EXPECT_OUTPUT(line);
	EXPECT_OUTPUT("objects intact at age 2,");
}

TEST(collector_on_a_crowded_heap)
{
	EXPECT_EQ(0, RUN("collector", "20", "16"));
	EXPECT_OUTPUT("20 objects intact at age 15,");
	EXPECT_EQ(2, RUN("collector", "many"));
}

FIXTURE(kvtable)
{
	char path[PATH_MAX];
	char side[PATH_MAX + 8];
};

FIXTURE_SETUP(kvtable)
{
	scratch_path(self->path);
	snprintf(self->side, sizeof(self->side), "%s.lock", self->path);
}

FIXTURE_TEARDOWN(kvtable)
{
	unlink(self->path);
	unlink(self->side);
}

TEST_F(kvtable, commands)
{
	EXPECT_EQ(2, KVTABLE("list"));
	EXPECT_EQ(0, KVTABLE("put", "colour", "red"));
	EXPECT_EQ(0, KVTABLE("put", "shape", "round"));
	EXPECT_EQ(0, KVTABLE("put", "colour", "green"));
	EXPECT_EQ(0, KVTABLE("get", "colour"));
	EXPECT_STREQ("green\n", output);
	EXPECT_EQ(0, KVTABLE("delete", "colour"));
	EXPECT_EQ(1, KVTABLE("get", "colour"));
	EXPECT_EQ(0, KVTABLE("list"));
	EXPECT_STREQ("shape\tround\n", output);
	EXPECT_EQ(0, KVTABLE("check"));
	EXPECT_STREQ("1 entries, 0 repairs: consistent\n", output);
}

TEST_F(kvtable, survives_killed_writers)
{
	EXPECT_EQ(0, KVTABLE("crash", "30"));
	EXPECT_OUTPUT("no change lost or torn");
	EXPECT_EQ(0, KVTABLE("check"));
}

TEST_F(kvtable, survives_the_loss_of_its_side_file)
{
	EXPECT_EQ(0, KVTABLE("put", "colour", "red"));
	ASSERT_EQ(0, unlink(self->side));
	EXPECT_EQ(0, KVTABLE("check"));
	EXPECT_STREQ("1 entries, 1 repairs: consistent\n", output);
}

TEST_F(kvtable, drops_a_torn_entry)
{
	static char bytes[1 << 19];
	const char *value;
	int fd;

	EXPECT_EQ(0, KVTABLE("put", "colour", "vermilion"));
	EXPECT_EQ(0, KVTABLE("put", "shape", "round"));
	fd = open(self->path, O_RDWR | O_CLOEXEC);
	ASSERT_LT(0, read(fd, bytes, sizeof(bytes)));
	value = memmem(bytes, sizeof(bytes), "vermilion", strlen("vermilion"));
	ASSERT_EQ(1, pwrite(fd, "?", 1, value - bytes));
	close(fd);
	EXPECT_EQ(1, KVTABLE("check"));

	ASSERT_EQ(0, unlink(self->side));
	EXPECT_EQ(0, KVTABLE("list"));
	EXPECT_STREQ("shape\tround\n", output);
	EXPECT_EQ(0, KVTABLE("check"));
}

TEST_F(kvtable, refuses_a_foreign_file)
{
	int fd = creat(self->path, 0600);

	ASSERT_EQ(5, write(fd, "hello", 5));
	close(fd);
	EXPECT_EQ(2, KVTABLE("put", "colour", "red"));
	EXPECT_OUTPUT("not a table");
}

TEST_HARNESS_MAIN
