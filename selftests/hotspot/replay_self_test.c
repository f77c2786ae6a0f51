// SPDX-License-Identifier: GPL-2.0
/* The replayer itself: it must notice what is wrong, and say where. */
#include <kselftest_harness.h>
#include <libgen.h>
#include <sys/mman.h>

#include "support/support.h"

/* Lines 1 to 4. */
#define CAST "thread T1\nthread T2\nclass A\nnew o0..o3 A\n"

#define TOUCHED CAST "touch T1 o0 -> ok\n"

#define MAX_FILES 16

struct example {
	const char *text;
	const char *verdict; /* part of the replayer's line about it */
};

/* Returns the replayer's exit status. @option may be NULL. */
static int replay(const char *option, const struct example *examples, size_t count, int output)
{
	char self[PATH_MAX] = "", *argv[MAX_FILES + 3] = { 0 };
	pid_t child = fork_child();

	if (child)
		return child_status(child);

	require(count <= MAX_FILES && readlink("/proc/self/exe", self, sizeof(self) - 1) > 0);
	require(asprintf(&argv[0], "%s/replay", dirname(self)) > 0);
	for (size_t i = 0; i < count; i++) {
		int file = memfd_create("recording", 0);

		require(dprintf(file, "%s", examples[i].text) > 0);
		require(asprintf(&argv[i + 1], "/proc/self/fd/%d", file) > 0);
	}
	argv[count + 1] = (char *)option;
	dup2(output, STDOUT_FILENO);
	execv(argv[0], argv);
	_exit(127);
}

static void expect_replay(struct __test_metadata *_metadata, int status, const char *option,
			  const struct example *examples, size_t count)
{
	FILE *output = fdopen(memfd_create("output", 0), "r");
	char line[2048];

	ASSERT_NE(NULL, output);
	EXPECT_EQ(status, replay(option, examples, count, fileno(output)));
	ASSERT_EQ(0, fseek(output, 0, SEEK_SET));
	for (size_t i = 0; i < count; i++) {
		require(fgets(line, sizeof(line), output));
		if (!strstr(line, examples[i].verdict))
			EXPECT_STREQ(examples[i].verdict, line);
	}
	fclose(output);
}

#define EXPECT_EACH(status, examples) \
	expect_replay(_metadata, status, NULL, examples, ARRAY_SIZE(examples))
#define EXPECT_REPLAY(status, verdict, option, text) \
	expect_replay(_metadata, status, option, &(struct example){ text, verdict }, 1)
#define EXPECT_MATCH(text) EXPECT_REPLAY(0, "ok ", NULL, text)

TEST(wrong_line)
{
	static const struct example examples[] = {
		{ CAST "enter T1 o0 -> ok\nenter T2 o0 -> ok\nexit T2 o1 -> ok\n",
		  ":6: enter T2 o0: expected \"ok\", got \"blocked\"" },
		{ CAST "exit T1 o0 -> ok\n", ":5: exit T1 o0: expected \"ok\", got \"imse\"" },
		{ TOUCHED "expect o0 -> thin T1 0 101 nohash 0\n", ":6: expect o0: expected" },
		{ TOUCHED "expect o0 -> biased T2 0 101 nohash 0\n", ":6: expect o0: expected" },
		{ TOUCHED "expect o0 -> biased T1 1 101 nohash 0\n", ":6: expect o0: expected" },
		{ TOUCHED "expect o0 -> biased T1 0 001 nohash 0\n", ":6: expect o0: expected" },
		{ TOUCHED "expect o0 -> biased T1 0 101 hash 0\n", ":6: expect o0: expected" },
		{ TOUCHED "expect o0 -> biased T1 0 101 nohash 1\n", ":6: expect o0: expected" },
		{ CAST "hash T1 o3 -> ok\nexpect o0..o3 -> anonymous - 0 101 nohash 0\n",
		  "got \"unlocked - - 001 hash 0\" for o3" },
		{ CAST "enter T1 o0 -> ok\nenter T2 o0 -> blocked\nexit T2 o0 -> ok\n",
		  ":7: exit T2 o0: expected the thread to be free, but it is blocked" },
		{ CAST "end T1\nhash T1 o0 -> ok\n", ":6: hash T1 o0: the thread has ended" },
		/* A file that matches does not make up for those. */
		{ TOUCHED "expect o0 -> biased T1 0 101 nohash 0\n", "ok " },
	};

	EXPECT_EACH(1, examples);
}

/* Each of these waits takes a millisecond at least. */
TEST(step_that_outlasts_the_timeout)
{
	EXPECT_REPLAY(
		1, ":7: hung", "--timeout=1",
		CAST "new o4..o1999 A\nenter T1 o0..o1999 -> ok\ntimedwait T1 o0..o1999 1 -> ok\n");
}

TEST(malformed)
{
	static const struct example examples[] = {
		{ "# nothing\n", "there are no steps" },
		{ CAST "lock T1 o0 -> ok\n", ":5: \"lock\" is not a step" },
		{ CAST "enter T3 o0 -> ok\n", ":5: there is no thread T3" },
		{ CAST "enter T1 o2..o9 -> ok\n", ":5: there is no object o4" },
		{ CAST "enter T1 o3..o1 -> ok\n", ":5: \"o3..o1\" is not an object" },
		{ CAST "new o3..o5 A\n", ":5: o3 exists already" },
		{ CAST "enter T1 o0\n", ":5: the result is missing" },
		{ CAST "expect o0 -> anonymous - 0 101 nohash\n", ":5: AGE is missing" },
		{ CAST "option bias 0\n", ":5: options must come before" },
		{ "option decay -1\n" CAST, ":1: decay is \"-1\"" },
	};

	EXPECT_EACH(1, examples);
}

TEST(untidy_text)
{
	EXPECT_MATCH("\xef\xbb\xbfOPTION Bias 0\r\n\r\n  Thread\tT1  \r\nclass A # note\r\n"
		     "NEW O0..O1 a\r\nEnter t1  o0\t->  OK\r\n"
		     "expect o0 -> Thin t1 - 000 NoHash 0 ");
}

TEST(quirks_only_on_request)
{
	EXPECT_REPLAY(0, "skip ", NULL, "option quirk q\n" CAST "exit T1 o0 -> ok\n");
	EXPECT_REPLAY(1, ":6: exit", "--quirks", "option quirk q\n" CAST "exit T1 o0 -> ok\n");
}

TEST(region_without_the_module)
{
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true));
	EXPECT_REPLAY(1, "a region has no bias without the module", "--region", CAST);
	EXPECT_REPLAY(0, "ok ", "--region",
		      "option bias 0\n" CAST "enter T1 o0 -> ok\nenter T2 o0 -> blocked\n");
}

TEST(collection_moves_blocked_threads)
{
	static const char text[] = CAST "enter T1 o0..o1 -> ok\nwaitexit T1 o0 -> waiting\n"
					"enter T2 o1 -> blocked\ngc\nstatus T1 -> waiting\n"
					"thread T3\nenter T3 o0 -> ok\nnotify T3 o0 -> ok\ngc\ngc\n"
					"exit T3 o0 -> ok\nstatus T1 -> ok\nexit T1 o1 -> ok\n"
					"expect o0 -> inflated - - 010 nohash 3\n"
					"expect o1 -> inflated T2 - 010 nohash 3\n";

	EXPECT_MATCH(text);
	if (!strcmp(marklock_backend(), "module"))
		EXPECT_REPLAY(0, "ok ", "--region", text);
}

TEST(timed_wait_lets_a_contender_in)
{
	EXPECT_MATCH(CAST "enter T1 o0 -> ok\nenter T2 o0 -> blocked\n"
			  "timedwait T1 o0 20 -> blocked\nstatus T2 -> ok\n"
			  "exit T2 o0 -> ok\nstatus T1 -> ok\n");
}

TEST(many_threads_classes_and_objects)
{
	size_t size;
	char *text;
	FILE *file = open_memstream(&text, &size);

	ASSERT_NE(NULL, file);
	for (int i = 0; i < 100; i++)
		fprintf(file,
			"thread T%d\nclass K%d\nnew o%d000000..o%d000099 K%d\n"
			"enter T%d o%d000000..o%d000099 -> ok\n",
			i, i, i, i, i, i, i, i);
	fputs("gc\nexpect o99000000..o99000099 -> biased T99 0 101 nohash 1\n", file);
	fclose(file);
	EXPECT_MATCH(text);
	free(text);
}

TEST_HARNESS_MAIN
