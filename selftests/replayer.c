// SPDX-License-Identifier: GPL-2.0
/* The replayer itself: it must notice what is wrong, and say where. */
#include <kselftest_harness.h>
#include <libgen.h>
#include <sys/mman.h>

#include "support/support.h"

/* Lines 1 to 4. */
#define CAST "thread T1\nthread T2\nclass A\nnew o0..o3 A\n"

static char output[4096];

/* Replay @text, and return the exit status. @option may be NULL. */
static int replay(const char *option, const char *text)
{
	int in = memfd_create("recording", 0), out = memfd_create("output", 0);
	char self[PATH_MAX], program[PATH_MAX];
	ssize_t length;
	pid_t child;
	int status;

	require(realpath("/proc/self/exe", self));
	snprintf(program, sizeof(program), "%s/replay", dirname(self));
	require(in >= 0 && out >= 0 && dprintf(in, "%s", text) >= 0);

	child = fork_child();
	if (!child) {
		char path[32];

		snprintf(path, sizeof(path), "/proc/self/fd/%d", in);
		dup2(out, STDOUT_FILENO);
		execl(program, "replay", path, option, NULL);
		_exit(127);
	}
	status = child_status(child);
	length = pread(out, output, sizeof(output) - 1, 0);
	require(length >= 0);
	output[length] = '\0';
	close(in);
	close(out);
	return status;
}

#define EXPECT_REPLAY(status, message, option, text)     \
	do {                                             \
		EXPECT_EQ(status, replay(option, text)); \
		EXPECT_NE(NULL, strstr(output, message)) \
		TH_LOG("%s", output);                    \
	} while (0)

#define EXPECT_FAILURE(message, text) EXPECT_REPLAY(1, message, NULL, text)
#define EXPECT_MATCH(text)	      EXPECT_REPLAY(0, "1 matched", NULL, text)

TEST(wrong_result)
{
	EXPECT_FAILURE(":6: enter T2 o0: expected \"ok\", got \"blocked\"",
		       CAST "enter T1 o0 -> ok\nenter T2 o0 -> ok\nexit T2 o1 -> ok\n");
	EXPECT_FAILURE(":5: exit T1 o0: expected \"ok\", got \"imse\"", CAST "exit T1 o0 -> ok\n");
}

TEST(wrong_field_of_a_state)
{
	static const char *const states[] = {
		"thin T1 0 101 nohash 0",   "biased T2 0 101 nohash 0", "biased T1 1 101 nohash 0",
		"biased T1 0 001 nohash 0", "biased T1 0 101 hash 0",	"biased T1 0 101 nohash 1",
	};
	char text[256];

	for (size_t i = 0; i < ARRAY_SIZE(states); i++) {
		snprintf(text, sizeof(text), CAST "touch T1 o0 -> ok\nexpect o0 -> %s\n",
			 states[i]);
		EXPECT_FAILURE("got \"biased T1 0 101 nohash 0\" for o0", text);
	}
}

TEST(wrong_object_in_a_range)
{
	EXPECT_FAILURE("got \"unlocked - - 001 hash 0\" for o3",
		       CAST "hash T1 o3 -> ok\nexpect o0..o3 -> anonymous - 0 101 nohash 0\n");
}

TEST(step_by_a_thread_that_cannot)
{
	EXPECT_FAILURE(":7: exit T2 o0: expected the thread to be free, but it is blocked",
		       CAST "enter T1 o0 -> ok\nenter T2 o0 -> blocked\nexit T2 o0 -> ok\n");
	EXPECT_FAILURE(":6: hash T1 o0: the thread has ended", CAST "end T1\nhash T1 o0 -> ok\n");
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
	EXPECT_FAILURE("there are no steps", "# nothing\n");
	EXPECT_FAILURE(":5: \"lock\" is not a step", CAST "lock T1 o0 -> ok\n");
	EXPECT_FAILURE(":5: there is no thread T3", CAST "enter T3 o0 -> ok\n");
	EXPECT_FAILURE(":5: there is no object o4", CAST "enter T1 o2..o9 -> ok\n");
	EXPECT_FAILURE(":5: \"o3..o1\" is not an object", CAST "enter T1 o3..o1 -> ok\n");
	EXPECT_FAILURE(":5: o3 exists already", CAST "new o3..o5 A\n");
	EXPECT_FAILURE(":5: the result is missing", CAST "enter T1 o0\n");
	EXPECT_FAILURE(":5: AGE is missing", CAST "expect o0 -> anonymous - 0 101 nohash\n");
	EXPECT_FAILURE(":5: options must come before", CAST "option bias 0\n");
	EXPECT_FAILURE(":1: decay is \"-1\"", "option decay -1\n" CAST);
}

TEST(untidy_text)
{
	EXPECT_MATCH("\xef\xbb\xbfOPTION Bias 0\r\n\r\n  Thread\tT1  \r\nclass A # note\r\n"
		     "NEW O0..O1 a\r\nEnter t1  o0\t->  OK\r\n"
		     "expect o0 -> Thin t1 - 000 NoHash 0 ");
}

TEST(quirks_only_on_request)
{
	EXPECT_REPLAY(0, "1 skipped", NULL, "option quirk q\n" CAST "exit T1 o0 -> ok\n");
	EXPECT_REPLAY(1, ":6: exit", "--quirks", "option quirk q\n" CAST "exit T1 o0 -> ok\n");
}

TEST(region_without_the_module)
{
	ASSERT_EQ(0, setenv("MARKLOCK_BACKEND", "futex", true));
	EXPECT_REPLAY(1, "a region has no bias without the module", "--region", CAST);
	EXPECT_REPLAY(0, "1 matched", "--region",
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
		EXPECT_REPLAY(0, "1 matched", "--region", text);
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
