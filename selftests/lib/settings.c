// SPDX-License-Identifier: GPL-2.0
/*
 * Each setting has its effect, by call and by environment. The environment is read once, so every
 * check runs as a probe, in a new image of this program.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <kselftest_harness.h>
#include <sys/mman.h>

#include "support/actor.h"
#include "support/library_clock.h"
#include "support/support.h"

static char output[1024];
static uint64_t fake_ms;

static uint64_t fake_clock(void)
{
	return fake_ms;
}

static void print_first_hold(void)
{
	marklock_t lock = { 0 };

	require(!marklock_enter(&lock));
	printf("%s", marklock_state_name(info_of(&lock).state));
	require(!marklock_exit(&lock));
}

static void probe_delay(void)
{
	fake_ms = 3999;
	print_first_hold();
	printf(", then ");
	fake_ms = 4000;
	print_first_hold();
}

/* One revocation every 100 ms. */
static void probe_bulk(void)
{
	struct actor *other = actor_start(NULL, ACTOR_THREAD);
	marklock_class_t *klass;
	marklock_t lock;

	require(!marklock_class_open(NULL, "Thing", &klass));
	for (int i = 1; i <= 45; i++, fake_ms += 100) {
		struct marklock_stats before = stats_of(NULL);

		require(!marklock_init(&lock, klass) && !touch(&lock));
		actor_begin(other, touch, &lock);
		require(!actor_result(other));
		if (stats_of(NULL).bulk_rebiases > before.bulk_rebiases)
			printf("rebias %d;", i);
		if (stats_of(NULL).bulk_revokes > before.bulk_revokes)
			printf("revoke %d;", i);
	}
}

static void probe_quiet(void)
{
	marklock_t lock = { 0 };

	prepare(&lock, MARKLOCK_INFLATED);
	for (int i = 0; i < 1000; i++)
		require(!touch(&lock));
	printf("%s", marklock_state_name(info_of(&lock).state));
}

static unsigned int clock_reads;

/* A spinner does nothing that shows, except to watch the clock. This one ticks once a look. */
static int ticking_clock(struct timespec *time)
{
	*time = (struct timespec){ .tv_sec = 1, .tv_nsec = 100L * clock_reads++ };
	return 0;
}

static bool clock_ticks;

int clock_gettime(clockid_t clock_id, struct timespec *tp)
{
	static int (*real)(clockid_t, struct timespec *);

	if (!real)
		real = dlsym(RTLD_NEXT, "clock_gettime");
	return clock_ticks ? ticking_clock(tp) : real(clock_id, tp);
}

static void report_spin(void *unused __attribute__((unused)))
{
	/* The other waiter may go to sleep again while the process ends. */
	if (gettid() != getpid())
		return;
	printf(clock_reads > 100 ? "spins" : "sleeps");
	exit(0);
}

/* A waiter spins only after it has ended another thread's wait. */
static void probe_spin(void)
{
	static const struct marklock_hooks hooks = { .before = report_spin };
	static marklock_t lock, other;
	struct actor *waiter = actor_start(NULL, ACTOR_THREAD);

	require(actor_call(waiter, enter_and_wait, &other) == WAITING);
	AWAIT(in_kernel_sleep(actor_tid(waiter)));
	require(!marklock_enter(&other) && !marklock_notify(&other) && !marklock_enter(&lock));
	marklock_set_hooks(&hooks);
	clock_ticks = true;
	marklock_wait(&lock);
}

static void probe_backend(void)
{
	marklock_t lock = { 0 };

	printf("%s %d", marklock_backend() ?: "none", touch(&lock));
}

static const struct {
	const char *name;
	void (*run)(void);
} probes[] = {
	{ "hold", print_first_hold }, { "delay", probe_delay }, { "bulk", probe_bulk },
	{ "quiet", probe_quiet },     { "spin", probe_spin },	{ "backend", probe_backend },
};

/* The arguments are a probe, and perhaps a setting and its value. */
static int probe_main(char **args)
{
	marklock_set_clock(fake_clock);
	if (args[1])
		require(!marklock_set(args[1], args[2]));
	for (size_t i = 0; i < ARRAY_SIZE(probes); i++) {
		if (!strcmp(args[0], probes[i].name))
			probes[i].run();
	}
	return 0;
}

/* Returns what the probe wrote to both streams. */
static const char *probe(const char *name, const char *setting, const char *value, bool by_call)
{
	int fd = memfd_create("output", 0);
	pid_t child = fork_child();

	if (!child) {
		char variable[64];

		if (setting && !by_call) {
			snprintf(variable, sizeof(variable), "MARKLOCK_%s", setting);
			for (char *c = variable; *c; c++)
				*c = (char)toupper(*c);
			setenv(variable, value, 1);
		}
		dup2(fd, STDOUT_FILENO);
		dup2(fd, STDERR_FILENO);
		execl("/proc/self/exe", "settings", "--probe", name, by_call ? setting : NULL,
		      value, NULL);
		_exit(127);
	}
	require(!child_status(child));
	memset(output, 0, sizeof(output));
	require(pread(fd, output, sizeof(output) - 1, 0) >= 0);
	close(fd);
	return output;
}

FIXTURE(setting){};

FIXTURE_VARIANT(setting)
{
	bool by_call;
};

FIXTURE_VARIANT_ADD(setting, call){ .by_call = true };
FIXTURE_VARIANT_ADD(setting, environment){ .by_call = false };

FIXTURE_SETUP(setting)
{
}

FIXTURE_TEARDOWN(setting)
{
}

#define PROBE(name, setting, value) probe(name, setting, value, variant->by_call)

TEST_F(setting, bias)
{
	EXPECT_STREQ("thin", PROBE("hold", "bias", " oFF\t"));
	EXPECT_STREQ("biased", PROBE("hold", "bias", "Yes"));
}

TEST_F(setting, startup_delay)
{
	EXPECT_STREQ("thin, then biased", PROBE("delay", "startup_delay", " 4000 "));
}

TEST_F(setting, thresholds)
{
	EXPECT_STREQ("rebias 3;revoke 40;", PROBE("bulk", "rebias_threshold", "3"));
	EXPECT_STREQ("rebias 20;revoke 25;", PROBE("bulk", "revoke_threshold", "25"));
}

TEST_F(setting, decay)
{
	EXPECT_STREQ("rebias 20;rebias 44;", PROBE("bulk", "decay", "500"));
}

TEST_F(setting, always_inflate)
{
	EXPECT_STREQ("inflated", PROBE("hold", "always_inflate", "TRUE"));
	EXPECT_STREQ("inflated", PROBE("quiet", "always_inflate", "1"));
}

TEST_F(setting, auto_deflate)
{
	EXPECT_STREQ("inflated", PROBE("quiet", "auto_deflate", "no"));
}

TEST_F(setting, spin)
{
	EXPECT_STREQ("sleeps", PROBE("spin", "spin", "off"));
	EXPECT_STREQ(sysconf(_SC_NPROCESSORS_ONLN) > 1 ? "spins" : "sleeps",
		     PROBE("spin", "spin", "on"));
}

TEST(defaults)
{
	EXPECT_STREQ("biased", probe("hold", NULL, NULL, false));
	EXPECT_STREQ("biased", probe("hold", "bias", " ", false));
	EXPECT_STREQ("rebias 20;revoke 40;", probe("bulk", NULL, NULL, false));
	EXPECT_STREQ("unlocked", probe("quiet", NULL, NULL, false));
}

TEST(a_change_reaches_threads_that_have_locked)
{
	marklock_t locks[3] = { 0 };

	ASSERT_EQ(0, touch(&locks[0]));
	ASSERT_EQ(0, marklock_set(" Bias ", "off"));
	ASSERT_EQ(0, marklock_enter(&locks[1]));
	EXPECT_EQ(MARKLOCK_THIN, info_of(&locks[1]).state);
	ASSERT_EQ(0, marklock_set("always_inflate", "on"));
	EXPECT_EQ(0, marklock_exit(&locks[1]));
	ASSERT_EQ(0, marklock_enter(&locks[1]));
	EXPECT_EQ(MARKLOCK_INFLATED, info_of(&locks[1]).state);
}

TEST(bad_values_are_named_and_change_nothing)
{
	static const char *const cases[][2] = {
		{ "bias", "maybe" },	     { "spin", "2" },
		{ "always_inflate", "onn" }, { "auto_deflate", "o ff" },
		{ "decay", "-1" },	     { "decay", "25s" },
		{ "decay", "2147483648" },   { "startup_delay", "99999999999999999999999" },
		{ "rebias_threshold", "0" }, { "revoke_threshold", "0x10" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *name = cases[i][0], *value = cases[i][1];
		uint32_t before, after;
		char message[128];

		snprintf(message, sizeof(message), "%s is \"%s\"", name, value);
		ASSERT_EQ(0, marklock_get(name, &before));
		EXPECT_EQ(EINVAL, marklock_set(name, value));
		EXPECT_NE(NULL, strstr(marklock_error(), message));
		ASSERT_EQ(0, marklock_get(name, &after));
		EXPECT_EQ(before, after);

		/* The environment has the same parser, so a switch and two numbers will do. */
		if (i % 4)
			continue;
		probe("hold", name, value, false);
		EXPECT_NE(NULL, strstr(output, "marklock: MARKLOCK_"));
		EXPECT_NE(NULL, strcasestr(output, message));
		EXPECT_NE(NULL, strstr(output, "\nbiased"));
	}
	EXPECT_EQ(EINVAL, marklock_set("decay", ""));
	EXPECT_EQ(EINVAL, marklock_set("bias", NULL));
	EXPECT_EQ(ENOENT, marklock_set(NULL, "1"));
	EXPECT_EQ(ENOENT, marklock_set("biass", "1"));
	EXPECT_NE(NULL, strstr(marklock_error(), "\"biass\""));
}

TEST(backend)
{
	bool module = !access("/dev/marklock", R_OK | W_OK);

	EXPECT_STREQ("futex 0", probe("backend", "backend", " FuTeX ", false));
	EXPECT_STREQ(module ? "module 0" : "futex 0", probe("backend", "backend", "Auto", false));
	EXPECT_STREQ(module ? "module 0" : "futex 0", probe("backend", "backend", "", false));
	probe("backend", "backend", "MODULE ", false);
	EXPECT_NE(NULL, strstr(output, module ? "module 0" : "/dev/marklock does not open"));
	probe("backend", "backend", "kernel", false);
	EXPECT_NE(NULL, strstr(output, "MARKLOCK_BACKEND is \"kernel\""));
	EXPECT_NE(NULL, strstr(output, "none 22"));
}

int main(int argc, char **argv)
{
	if (argc > 2 && !strcmp(argv[1], "--probe"))
		return probe_main(argv + 2);
	return test_harness_run(argc, argv);
}
