// SPDX-License-Identifier: GPL-2.0
#include <marklock/slot.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support.h"

void require_failed(const char *file, int line, const char *condition)
{
	fprintf(stderr, "# %s:%d: failed: %s (errno: %s; marklock: %s)\n", file, line, condition,
		strerror(errno), marklock_error());
	abort();
}

void expect_rescues(void)
{
	static const char line[] = "# rescues expected\n";
	static pid_t said_by;

	if (said_by != getpid())
		require(write(STDERR_FILENO, line, sizeof(line) - 1) > 0);
	said_by = getpid();
}

void let_others_run(unsigned int round)
{
	if (round < 64)
		sched_yield();
	else
		usleep(100);
}

uint64_t now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

struct timespec after_ms(int clock, long ms)
{
	struct timespec time;

	clock_gettime(clock, &time);
	time.tv_nsec += ms % 1000 * 1000000;
	time.tv_sec += ms / 1000 + time.tv_nsec / 1000000000;
	time.tv_nsec %= 1000000000;
	return time;
}

unsigned int setting_of(const char *name, unsigned int preset)
{
	const char *text = getenv(name);

	return text ? (unsigned int)strtoul(text, NULL, 0) : preset;
}

uint32_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (uint32_t)(*state >> 33);
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	require(memory != MAP_FAILED);
	return memory;
}

void scratch_path(char path[PATH_MAX])
{
	snprintf(path, PATH_MAX, "/dev/shm/marklock-test-%d-%llu", getpid(),
		 (unsigned long long)now_ns());
}

marklock_region_t *arena_open(bool shared, size_t size, void *memory)
{
	marklock_region_t *region = NULL;
	char path[PATH_MAX];
	void *start;

	if (shared) {
		scratch_path(path);
		require(!marklock_region_open(path, size, &region));
		require(!unlink(path));
		start = marklock_region_data(region);
	} else {
		start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
		require(start != MAP_FAILED);
	}
	memcpy(memory, &start, sizeof(start));
	return region;
}

pid_t fork_child(void)
{
	pid_t child = fork();

	require(child >= 0);
	if (!child)
		prctl(PR_SET_PDEATHSIG, SIGKILL);
	return child;
}

int child_status(pid_t child)
{
	int status;

	while (waitpid(child, &status, 0) != child)
		require(errno == EINTR);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

bool in_kernel_sleep(pid_t tid)
{
	char path[64], line[256] = "";
	FILE *stat;

	snprintf(path, sizeof(path), "/proc/%d/stat", tid);
	stat = fopen(path, "re");
	require(stat && fgets(line, sizeof(line), stat));
	fclose(stat);
	return strstr(line, ") S ");
}

static void write_proc(const char *path, const char *format, unsigned int id)
{
	FILE *file = fopen(path, "we");

	require(file && fprintf(file, format, id) > 0 && !fclose(file));
}

void unshare_as_root(int flags)
{
	uid_t uid = geteuid();
	gid_t gid = getegid();

	require(!unshare(flags | (uid ? CLONE_NEWUSER : 0)));
	if (!uid)
		return;
	write_proc("/proc/self/setgroups", "deny", 0);
	write_proc("/proc/self/uid_map", "0 %u 1", uid);
	write_proc("/proc/self/gid_map", "0 %u 1", gid);
}

struct runner {
	void (*fn)(void *arg, unsigned int index);
	void *arg;
	unsigned int index;
	pthread_barrier_t *start;
	pthread_t thread;
	pid_t pid;
};

static void *run_one(void *arg)
{
	struct runner *runner = arg;

	pthread_barrier_wait(runner->start);
	runner->fn(runner->arg, runner->index);
	return NULL;
}

void run_together(unsigned int count, bool processes, void (*fn)(void *arg, unsigned int index),
		  void *arg)
{
	struct runner *runners = calloc(count, sizeof(*runners));
	pthread_barrier_t *start = shared_memory(sizeof(*start));
	pthread_barrierattr_t attr;

	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	require(runners && !pthread_barrier_init(start, &attr, count));

	for (unsigned int i = 0; i < count; i++) {
		runners[i] = (struct runner){ .fn = fn, .arg = arg, .index = i, .start = start };
		if (!processes) {
			require(!pthread_create(&runners[i].thread, NULL, run_one, &runners[i]));
			continue;
		}
		runners[i].pid = fork_child();
		if (!runners[i].pid) {
			run_one(&runners[i]);
			_exit(0);
		}
	}
	for (unsigned int i = 0; i < count; i++)
		require(processes ? !child_status(runners[i].pid) :
				    !pthread_join(runners[i].thread, NULL));
	munmap(start, sizeof(*start));
	free(runners);
}

struct marklock_info info_of(const marklock_t *lock)
{
	struct marklock_info info;

	memset(&info, 0xa5, sizeof(info));
	require(!marklock_inspect(lock, &info));
	return info;
}

struct marklock_stats stats_of(marklock_region_t *region)
{
	struct marklock_stats stats;

	marklock_stats(region, &stats);
	return stats;
}

bool has_bias(marklock_region_t *region)
{
	return !region || !strcmp(marklock_region_backend(region), "module");
}

enum marklock_state held_state(marklock_region_t *region, enum marklock_state state)
{
	return state == MARKLOCK_BIASED && !has_bias(region) ? MARKLOCK_THIN : state;
}

struct marklock_slot *own_slot(void)
{
	return (void *)((char *)marklock_current_v2.view->records -
			offsetof(struct marklock_slot, records));
}

int touch(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_exit(lock);
}

int read_for_long(marklock_t *lock)
{
	int err = 0;

	for (int i = 0; !err && i < 20000; i++)
		err = marklock_enter_shared(lock) ?: marklock_exit_shared(lock);
	return err;
}

int enter_and_wait(marklock_t *lock)
{
	return marklock_enter(lock) ?: marklock_wait(lock);
}

void unbias(marklock_t *lock)
{
	require(!marklock_enter(lock) && !marklock_notify(lock) && !marklock_exit(lock));
}

int lease(marklock_t *lock)
{
	for (int holds = 0; holds < HOLDS_FOR_A_LEASE; holds++) {
		int err = touch(lock);

		if (err || marklock_word_leased(__atomic_load_n(&lock->word, __ATOMIC_RELAXED)))
			return err;
	}
	return ETIMEDOUT;
}

void prepare(marklock_t *lock, enum marklock_state state)
{
	uint32_t hash;

	if (state == MARKLOCK_THIN)
		require(!marklock_hash(lock, &hash));
	/* A notify without the lock inflates it, as in HotSpot. */
	if (state == MARKLOCK_INFLATED)
		require(marklock_notify(lock) == EPERM);
}

long module_stat(const char *name)
{
	FILE *stats = fopen("/proc/marklock/stats", "re");
	size_t length = strlen(name);
	char line[128];

	require(stats);
	do
		require(fgets(line, sizeof(line), stats));
	while (strncmp(line, name, length) || line[length] != ' ');
	fclose(stats);
	return strtol(line + length, NULL, 10);
}
