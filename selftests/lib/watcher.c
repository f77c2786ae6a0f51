// SPDX-License-Identifier: GPL-2.0
/* Descriptors for event loops. */
#include <fcntl.h>
#include <marklock/domain.h>
#include <pthread.h>
#include <seccomp.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "kselftest_harness.h"
#include "support/actor.h"
#include "support/host.h"
#include "support/task.h"
#include "support/watching.h"

#define ROUNDS	    2000
#define NEIGHBOURS  1024
#define MAX_REGIONS 128

static struct arena {
	marklock_t lock, moved, marker;
	marklock_cond_t cond, moved_cond;
	unsigned int sent, seen;
	marklock_t neighbours[NEIGHBOURS];
} * arena;

FIXTURE(watcher)
{
	marklock_region_t *region;
	enum actor_kind kind;
	bool relayed;
};

FIXTURE_VARIANT(watcher)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(watcher, private){ false };
FIXTURE_VARIANT_ADD(watcher, region){ true };

static bool on_futexes(marklock_region_t *region)
{
	return !strcmp(marklock_region_backend(region), "futex");
}

FIXTURE_SETUP(watcher)
{
	self->region = arena_open(variant->shared, sizeof(*arena), &arena);
	self->kind = variant->shared ? ACTOR_PROCESS : ACTOR_THREAD;
	self->relayed = variant->shared && on_futexes(self->region);
	require(!touch(&arena->marker));
}

FIXTURE_TEARDOWN(watcher)
{
}

static int notify(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_notify(lock) ?: marklock_exit(lock);
}

static int notify_all(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_notify_all(lock) ?: marklock_exit(lock);
}

static int cond_watcher(void)
{
	int fd;

	require(!marklock_cond_watch(&arena->cond, &arena->lock, &fd));
	return fd;
}

/* Whether no earlier notify has raised @fd. The relay answers a command only after it has seen those. */
static bool quiet(int fd)
{
	require(!marklock_unwatch(watcher_of(&arena->marker)));
	return !readable(fd);
}

static void allow_descriptors(rlim_t count)
{
	struct rlimit limit;

	require(!getrlimit(RLIMIT_NOFILE, &limit));
	limit.rlim_cur = count;
	require(!setrlimit(RLIMIT_NOFILE, &limit));
}

TEST_F(watcher, each_notify_raises_it_and_a_read_clears_it)
{
	struct actor *other = actor_start(self->region, self->kind);
	int fd = watcher_of(&arena->lock);
	uint64_t count;

	EXPECT_TRUE(quiet(fd));
	ASSERT_EQ(0, actor_call(other, notify, &arena->lock));
	EXPECT_TRUE(raised(fd));
	EXPECT_TRUE(quiet(fd));
	ASSERT_EQ(0, actor_call(other, notify_all, &arena->lock));
	EXPECT_TRUE(raised(fd));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(raised(fd));

	EXPECT_EQ(-1, read(fd, &count, sizeof(count)));
	EXPECT_EQ(EAGAIN, errno);
	EXPECT_EQ(FD_CLOEXEC, fcntl(fd, F_GETFD));
	EXPECT_EQ(0, marklock_unwatch(fd));
	EXPECT_EQ(-1, fcntl(fd, F_GETFD));
}

TEST_F(watcher, takes_no_notify_from_a_waiter_or_another_watcher)
{
	struct actor *waiter = actor_start(self->region, self->kind);
	int first = watcher_of(&arena->lock), second = watcher_of(&arena->lock);

	ASSERT_EQ(WAITING, actor_call(waiter, enter_and_wait, &arena->lock));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_EQ(0, actor_result(waiter));
	EXPECT_TRUE(raised(first));
	EXPECT_TRUE(raised(second));
}

TEST_F(watcher, hears_only_its_own_wait_set)
{
	int of_lock = watcher_of(&arena->lock), of_cond = cond_watcher();

	/* Some of these share a bucket with it. */
	for (size_t i = 0; i < NEIGHBOURS; i++)
		ASSERT_EQ(0, notify(&arena->neighbours[i]));
	EXPECT_TRUE(quiet(of_lock) && quiet(of_cond));
	ASSERT_EQ(0, marklock_cond_notify(&arena->cond));
	EXPECT_TRUE(raised(of_cond) && quiet(of_lock));
	ASSERT_EQ(0, marklock_cond_notify_all(&arena->cond));
	EXPECT_TRUE(raised(of_cond));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(raised(of_lock) && quiet(of_cond));
}

static int send_all(marklock_t *lock)
{
	for (unsigned int sent = 1; sent <= ROUNDS; sent++) {
		require(!marklock_enter(lock));
		arena->sent = sent;
		require(!marklock_notify(lock));
		while (arena->seen != sent)
			require(!marklock_cond_wait(&arena->cond, lock));
		require(!marklock_exit(lock));
	}
	return 0;
}

/* Each notify is the only one until it has been answered, so one that is missed hangs the test. */
TEST_F_TIMEOUT(watcher, edge_triggered_epoll_misses_none, 120)
{
	struct actor *sender = actor_start(self->region, self->kind);
	struct epoll_event event = { .events = EPOLLIN | EPOLLET };
	int fd = watcher_of(&arena->lock), loop = epoll_create1(0);

	ASSERT_EQ(0, epoll_ctl(loop, EPOLL_CTL_ADD, fd, &event));
	actor_begin(sender, send_all, &arena->lock);
	for (unsigned int seen = 1; seen <= ROUNDS; seen++) {
		ASSERT_EQ(1, epoll_wait(loop, &event, 1, -1));
		ASSERT_TRUE(raised(fd));
		ASSERT_EQ(0, marklock_enter(&arena->lock));
		ASSERT_EQ(seen, arena->sent);
		arena->seen = seen;
		ASSERT_EQ(0, marklock_cond_notify(&arena->cond) ?: marklock_exit(&arena->lock));
	}
	EXPECT_EQ(0, actor_result(sender));
}

static int come_and_go(marklock_t *lock)
{
	for (unsigned int i = 0; i < ROUNDS / 10; i++) {
		int fd = watcher_of(lock);

		require(!notify(lock) && raised(fd) && !marklock_unwatch(fd));
	}
	return 0;
}

TEST_F_TIMEOUT(watcher, others_that_come_and_go_hide_none, 120)
{
	struct actor *actors[3];

	for (size_t i = 0; i < ARRAY_SIZE(actors); i++)
		actors[i] = actor_start(self->region, self->kind);
	for (size_t i = 0; i < ARRAY_SIZE(actors); i++)
		actor_begin(actors[i], come_and_go, &arena->lock);
	come_and_go(&arena->lock);
	for (size_t i = 0; i < ARRAY_SIZE(actors); i++)
		EXPECT_EQ(0, actor_result(actors[i]));
}

/* A thread ends in the ordinary way. */
static void end_holder(FIXTURE_DATA(watcher) * self, struct actor *holder)
{
	if (self->kind == ACTOR_PROCESS)
		actor_kill(holder);
	else
		actor_end(holder);
}

TEST_F(watcher, a_holders_death_raises_it)
{
	struct actor *holder = actor_start(self->region, self->kind);
	int of_lock = watcher_of(&arena->lock), of_cond = cond_watcher();

	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->lock));
	end_holder(self, holder);
	EXPECT_TRUE(raised(of_lock));
	EXPECT_TRUE(raised(of_cond));
	EXPECT_EQ(EOWNERDEAD, marklock_enter(&arena->lock));
}

TEST_F(watcher, a_hold_by_bias_or_lease_counts)
{
	struct actor *biased = actor_start(self->region, self->kind);
	struct actor *leased = actor_start(self->region, self->kind);
	int fd;

	ASSERT_EQ(0, actor_call(biased, marklock_enter, &arena->lock));
	fd = watcher_of(&arena->lock);
	EXPECT_TRUE(quiet(fd));
	end_holder(self, biased);
	EXPECT_TRUE(raised(fd));

	fd = watcher_of(&arena->moved);
	if (has_bias(self->region))
		ASSERT_EQ(0, actor_call(leased, lease, &arena->moved));
	ASSERT_EQ(0, actor_call(leased, notify, &arena->moved));
	EXPECT_TRUE(raised(fd));
	ASSERT_EQ(0, actor_call(leased, marklock_enter, &arena->moved));
	end_holder(self, leased);
	EXPECT_TRUE(raised(fd));
}

TEST_F(watcher, the_death_of_another_locks_holder_does_not)
{
	struct actor *holder = actor_start(self->region, self->kind);
	int fd, other;

	ASSERT_EQ(0, actor_call(holder, touch, &arena->lock));
	fd = watcher_of(&arena->lock);
	other = watcher_of(&arena->moved);
	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->moved));
	end_holder(self, holder);
	EXPECT_TRUE(raised(other));
	EXPECT_TRUE(quiet(fd));
}

TEST_F(watcher, an_earlier_death_raises_it_at_once)
{
	struct actor *holder = actor_start(self->region, self->kind);

	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->lock));
	actor_kill(holder);
	EXPECT_TRUE(readable(watcher_of(&arena->lock)));
}

/* In private memory on futexes, nothing else tells of a thread that makes the bare exit call. */
TEST_F(watcher, a_recovery_and_a_repair_raise_it)
{
	struct actor *holder = actor_start(self->region, self->kind);
	int fd = cond_watcher();

	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->lock));
	actor_kill(holder);
	ASSERT_EQ(EOWNERDEAD, marklock_enter(&arena->lock));
	EXPECT_TRUE(raised(fd));
	ASSERT_EQ(0, marklock_consistent(&arena->lock));
	EXPECT_TRUE(raised(fd));
}

TEST_F(watcher, follows_a_move)
{
	struct actor *holder = actor_start(self->region, self->kind);
	int of_lock = watcher_of(&arena->lock), of_cond = cond_watcher();

	ASSERT_EQ(0, marklock_move(&arena->lock, &arena->moved));
	ASSERT_EQ(0, marklock_cond_move(&arena->cond, &arena->moved_cond));
	ASSERT_EQ(0, notify(&arena->lock) ?: marklock_cond_notify(&arena->cond));
	EXPECT_TRUE(quiet(of_lock) && quiet(of_cond));
	ASSERT_EQ(0, notify(&arena->moved) ?: marklock_cond_notify(&arena->moved_cond));
	EXPECT_TRUE(raised(of_lock) && raised(of_cond));

	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->moved));
	end_holder(self, holder);
	EXPECT_TRUE(raised(of_lock) && raised(of_cond));
}

/* Whether a notify of the lock, in a child, makes no system call. */
static bool notify_is_free(void)
{
	pid_t child = fork_child();

	if (!child) {
		scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
		const int calls[] = { SCMP_SYS(write), SCMP_SYS(ioctl), SCMP_SYS(futex),
				      SCMP_SYS(fcntl) };

		require(filter && !marklock_unwatch(watcher_of(&arena->lock)));
		require(!marklock_enter(&arena->lock));
		for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
			require(!seccomp_rule_add(filter, SCMP_ACT_KILL_PROCESS, calls[i], 0));
		require(!seccomp_load(filter));
		syscall(SYS_exit_group,
			marklock_notify(&arena->lock) ?: marklock_exit(&arena->lock));
	}
	return !child_status(child);
}

TEST_F(watcher, a_notify_after_the_last_unwatch_makes_no_system_call)
{
	EXPECT_TRUE(notify_is_free());
}

TEST_F(watcher, a_number_that_is_used_again_is_left_alone)
{
	int fd = watcher_of(&arena->lock), stranger = eventfd(0, 0);

	ASSERT_EQ(fd, dup2(stranger, fd));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(quiet(stranger));
	EXPECT_EQ(EBADF, marklock_unwatch(fd));
	EXPECT_EQ(0, close(fd));
}

TEST_F(watcher, so_is_that_of_the_librarys_copy)
{
	int fd = watcher_of(&arena->lock), stranger = eventfd(0, 0);

	for (int number = fd + 1; number < stranger; number++)
		ASSERT_EQ(number, dup2(stranger, number));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(raised(fd));
	EXPECT_FALSE(readable(stranger));
	ASSERT_EQ(0, marklock_unwatch(fd));
	for (int number = fd + 1; number < stranger; number++)
		EXPECT_EQ(0, close(number));
}

TEST_F(watcher, so_is_a_new_watcher_with_the_number)
{
	int fd = watcher_of(&arena->lock);

	ASSERT_EQ(0, syscall(SYS_close_range, fd, ~0U, 0));
	ASSERT_EQ(fd, watcher_of(&arena->moved));
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(quiet(fd));
	ASSERT_EQ(0, notify(&arena->moved));
	EXPECT_TRUE(raised(fd));
}

TEST_F(watcher, a_close_leaves_no_descriptor_or_thread)
{
	unsigned int descriptors = count_descriptors(), threads = count_threads(NULL);

	ASSERT_EQ(0, close(watcher_of(&arena->lock)));
	ASSERT_EQ(0, notify(&arena->lock));
	AWAIT(count_threads(NULL) == threads);
	EXPECT_EQ(descriptors, count_descriptors());
}

TEST_F(watcher, takes_no_standard_number)
{
	ASSERT_EQ(0, close(STDIN_FILENO));
	EXPECT_GT(watcher_of(&arena->lock), STDERR_FILENO);
	EXPECT_EQ(-1, fcntl(STDIN_FILENO, F_GETFD));
}

TEST_F(watcher, needs_a_thread_only_in_a_region_on_futexes)
{
	unsigned int threads = count_threads(NULL);
	int first = watcher_of(&arena->lock), second = cond_watcher();

	EXPECT_EQ(threads + self->relayed, count_threads(NULL));
	ASSERT_EQ(0, marklock_unwatch(first));
	ASSERT_EQ(0, marklock_cond_notify(&arena->cond));
	EXPECT_TRUE(raised(second));
	ASSERT_EQ(0, marklock_unwatch(second));
	AWAIT(count_threads(NULL) == threads);
}

/* A thread that left it unblocked would take it, and end the process. */
TEST_F(watcher, leaves_signals_to_the_program)
{
	int fd = watcher_of(&arena->lock);
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGUSR1);
	ASSERT_EQ(0, sigprocmask(SIG_BLOCK, &set, NULL) ?: kill(getpid(), SIGUSR1));
	EXPECT_TRUE(quiet(fd));
	EXPECT_EQ(SIGUSR1, sigwaitinfo(&set, NULL));
}

static void notify_in_child(void *unused UNUSED)
{
	int own = watcher_of(&arena->lock);

	require(!notify(&arena->lock) && raised(own));
}

static void unwatch_in_child(void *fd)
{
	require(!marklock_unwatch(*(int *)fd) && fcntl(*(int *)fd, F_GETFD) < 0);
}

TEST_F(watcher, stays_the_parents_after_a_fork)
{
	int fd = watcher_of(&arena->lock);

	in_child(notify_in_child, NULL);
	EXPECT_TRUE(variant->shared ? raised(fd) : quiet(fd));
	in_child(unwatch_in_child, &fd);
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(raised(fd));
}

static void watch_to_the_limit(void *unused UNUSED)
{
	for (size_t i = 0; i < MARKLOCK_WATCHERS; i++)
		watcher_of(&arena->neighbours[i]);
}

TEST_F_TIMEOUT(watcher, refuses_more_than_the_limit, 120)
{
	int fds[MARKLOCK_WATCHERS], fd = 0;

	allow_descriptors(3 * MARKLOCK_WATCHERS);
	for (size_t i = 0; i < MARKLOCK_WATCHERS; i++)
		fds[i] = watcher_of(&arena->neighbours[i]);
	EXPECT_EQ(EAGAIN, marklock_watch(&arena->lock, &fd));
	EXPECT_EQ(-1, fd);
	EXPECT_NE(NULL, strstr(marklock_error(), "1024"));
	for (size_t i = 0; i < MARKLOCK_WATCHERS; i += 31)
		ASSERT_TRUE(!notify(&arena->neighbours[i]) && raised(fds[i]));

	ASSERT_EQ(0, close(fds[1]));
	EXPECT_EQ(0, marklock_watch(&arena->lock, &fd));
}

TEST_F(watcher, a_refusal_leaves_nothing)
{
	unsigned int descriptors = count_descriptors();
	int fd = dup(STDOUT_FILENO);
	marklock_cond_t elsewhere = { 0 };

	EXPECT_EQ(EBADF, marklock_unwatch(fd));
	EXPECT_EQ(EBADF, marklock_unwatch(-1));
	ASSERT_EQ(0, close(fd));
	allow_descriptors(fd);
	for (size_t i = 0; i <= MARKLOCK_WATCHERS; i++)
		ASSERT_EQ(EMFILE, marklock_watch(&arena->lock, &fd));
	allow_descriptors(1024);

	EXPECT_EQ(EINVAL, marklock_watch(&arena->lock, NULL));
	if (variant->shared)
		EXPECT_EQ(EXDEV, marklock_cond_watch(&elsewhere, &arena->lock, &fd));
	ASSERT_EQ(0, marklock_mark(&arena->lock, NULL));
	EXPECT_EQ(ESTALE, marklock_watch(&arena->lock, &fd));
	EXPECT_EQ(descriptors, count_descriptors());
}

static marklock_region_t *open_region(void)
{
	return arena_open(true, sizeof(*arena), &arena);
}

static void watch_lock(void *unused UNUSED)
{
	watcher_of(&arena->lock);
}

TEST(a_killed_watcher_costs_one_notify)
{
	pid_t child;

	open_region();
	child = process_start(watch_lock, NULL);
	EXPECT_FALSE(notify_is_free());
	inherit(&arena->lock);
	process_kill(child);
	ASSERT_EQ(0, notify(&arena->lock));
	EXPECT_TRUE(notify_is_free());
}

TEST_F_TIMEOUT(watcher, an_exec_gives_back_its_places, 120)
{
	int ready[2], fd;
	char byte;

	allow_descriptors(3 * MARKLOCK_WATCHERS);
	ASSERT_EQ(0, pipe(ready));
	if (!fork_child()) {
		watch_to_the_limit(NULL);
		dup2(ready[1], STDOUT_FILENO);
		require(!execl("/bin/sh", "sh", "-c", "echo; exec sleep 1000", NULL));
	}
	ASSERT_EQ(1, read(ready[0], &byte, 1));
	EXPECT_EQ(0, marklock_watch(&arena->lock, &fd));
}

TEST_F_TIMEOUT(watcher, the_limit_is_for_all_who_share_the_locks, 120)
{
	int fd;

	allow_descriptors(3 * MARKLOCK_WATCHERS);
	process_start(watch_to_the_limit, NULL);
	EXPECT_EQ(variant->shared ? EAGAIN : 0, marklock_watch(&arena->lock, &fd));
}

TEST(a_watched_region_does_not_close)
{
	marklock_region_t *region = open_region();
	int first = watcher_of(&arena->lock), second = cond_watcher();

	EXPECT_EQ(EBUSY, marklock_region_close(region));
	ASSERT_EQ(0, marklock_unwatch(first));
	EXPECT_EQ(EBUSY, marklock_region_close(region));
	ASSERT_EQ(0, close(second));
	EXPECT_EQ(0, marklock_region_close(region));
	AWAIT(count_threads(NULL) == 1);
}

TEST_F_TIMEOUT(watcher, one_thread_serves_many_regions, 120)
{
	marklock_region_t *regions[MAX_REGIONS + 1];
	marklock_t *locks[MAX_REGIONS + 1];
	int fds[MAX_REGIONS + 1];
	bool relayed;

	for (size_t i = 0; i <= MAX_REGIONS; i++)
		regions[i] = arena_open(true, sizeof(marklock_t), &locks[i]);
	relayed = on_futexes(regions[0]);
	for (size_t i = 0; i < MAX_REGIONS; i++)
		fds[i] = watcher_of(locks[i]);
	EXPECT_EQ(1U + relayed, count_threads(NULL));
	EXPECT_EQ(relayed ? EAGAIN : 0, marklock_watch(locks[MAX_REGIONS], &fds[MAX_REGIONS]));

	for (size_t i = 0; i < MAX_REGIONS; i++) {
		ASSERT_TRUE(!notify(locks[i]) && raised(fds[i]));
		ASSERT_EQ(0, marklock_unwatch(fds[i]) ?: marklock_region_close(regions[i]));
	}
}

TEST(an_idle_process_has_one_thread_that_wakes)
{
	marklock_region_t *region = open_region();
	unsigned int keepers = on_futexes(region);
	int fd = watcher_of(&arena->lock);
	struct actor *waiter, *holder;
	pid_t tids[2];

	count_threads(&tids[1]);
	waiter = actor_start(region, ACTOR_THREAD);
	tids[0] = actor_tid(waiter);
	ASSERT_EQ(WAITING, actor_call(waiter, enter_and_wait, &arena->moved));
	await_quiet(tids, 1, 0);
	outlast_timers();
	EXPECT_EQ(keepers, woken_during(tids, 1 + keepers, outlast_timers));
	EXPECT_FALSE(readable(fd));

	/* The waiter keeps the watch again, and so finds this death. */
	holder = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, marklock_unwatch(fd));
	ASSERT_EQ(0, actor_call(holder, marklock_enter, &arena->moved));
	actor_kill(holder);
	EXPECT_EQ(EOWNERDEAD, actor_result(waiter));
}

TEST_HARNESS_MAIN
