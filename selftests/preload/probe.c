// SPDX-License-Identifier: GPL-2.0
/*
 * usage: probe STEP...
 *
 * A plain pthread program for hosts.sh, which runs it in odd surroundings. It takes the steps in
 * order, and aborts if one goes wrong. It is built without libmarklock and the selftests' support.
 */
#undef NDEBUG
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <marklock/word.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "game.h"

#define must(condition) ((condition) ? (void)0 : __assert_fail(#condition, __FILE__, __LINE__, ""))

#define ARRAY_SIZE(a) (sizeof(a) / sizeof((a)[0]))
#define WAIT_NS	      200000000L
#define NSEC_PER_SEC  1000000000L

static const struct calls calls = BOUND_CALLS;
static struct game game;
static char **rest; /* of the steps */

static pthread_t start(void *(*fn)(void *), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	must(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, 1 << 20));
	must(!pthread_create(&thread, &attr, fn, arg));
	return thread;
}

static void *play(void *odd)
{
	must(!game_play(&game, !!odd, &calls));
	return NULL;
}

static void step_play(void)
{
	pthread_t thread;

	game.turns = 0;
	thread = start(play, &game);
	play(NULL);
	must(!pthread_join(thread, NULL) && game.turns == 2 * GAME_ROUNDS);
}

/* glibc's first word of a mutex that is held and not contended is 1. */
static bool on_marklock(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	int word;

	must(!pthread_mutex_lock(&mutex));
	word = mutex.__data.__lock;
	must(!pthread_mutex_unlock(&mutex));
	return word != 1;
}

static void step_on_marklock(void)
{
	must(on_marklock());
}

static void step_on_glibc(void)
{
	must(!on_marklock());
}

/* Start threads, each waiting for the next, until one holds a mutex by the name that has no slot. */
static void *find_unattached(void *depth)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	bool found;

	must(!pthread_mutex_lock(&mutex) && ++*(int *)depth < 200);
	found = marklock_word_thread((unsigned int)mutex.__data.__lock) ==
		MARKLOCK_FIELD_MAX(MARKLOCK_SLOT_BITS);
	must(!pthread_mutex_unlock(&mutex));
	must(found || !pthread_join(start(find_unattached, depth), NULL));
	return NULL;
}

static void step_some_thread_is_unattached(void)
{
	find_unattached(&(int){ 0 });
}

static struct timespec soon(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	time.tv_nsec += WAIT_NS;
	time.tv_sec += time.tv_nsec / NSEC_PER_SEC;
	time.tv_nsec %= NSEC_PER_SEC;
	return time;
}

static long since(clockid_t clock, struct timespec time)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (now.tv_sec - time.tv_sec) * NSEC_PER_SEC + now.tv_nsec - time.tv_nsec;
}

/* Returns for how long the wait outlasted its deadline, by the program's own clock. */
static long time_out(clockid_t clock, int shared)
{
	struct timespec deadline = soon(clock);
	pthread_condattr_t attr;
	pthread_cond_t cond;
	int err;

	must(!pthread_condattr_init(&attr) && !pthread_condattr_setclock(&attr, clock) &&
	     !pthread_condattr_setpshared(&attr, shared) && !pthread_cond_init(&cond, &attr));
	must(!pthread_mutex_lock(&game.mutex));
	while (!(err = pthread_cond_timedwait(&cond, &game.mutex, &deadline)))
		;
	must(err == ETIMEDOUT && !pthread_mutex_unlock(&game.mutex) &&
	     !pthread_cond_destroy(&cond));
	return since(clock, deadline);
}

static void step_realtime_wait(void)
{
	must(time_out(CLOCK_REALTIME, PTHREAD_PROCESS_PRIVATE) >= 0);
	must(time_out(CLOCK_REALTIME, PTHREAD_PROCESS_SHARED) >= 0);
}

static void step_monotonic_wait(void)
{
	must(time_out(CLOCK_MONOTONIC, PTHREAD_PROCESS_PRIVATE) >= 0);
}

/* For a clock that stands still. */
static void step_any_wait(void)
{
	time_out(CLOCK_REALTIME, PTHREAD_PROCESS_PRIVATE);
}

static void step_play_between_processes(void)
{
	struct game *shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_mutexattr_t mutex_attr;
	pthread_condattr_t cond_attr;
	pid_t child;
	int status;

	must(!pthread_mutexattr_init(&mutex_attr) && !pthread_condattr_init(&cond_attr));
	must(!pthread_mutexattr_setpshared(&mutex_attr, PTHREAD_PROCESS_SHARED) &&
	     !pthread_condattr_setpshared(&cond_attr, PTHREAD_PROCESS_SHARED));
	must(!pthread_mutex_init(&shared->mutex, &mutex_attr) &&
	     !pthread_cond_init(&shared->cond, &cond_attr));
	child = fork();
	if (!child)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) || game_play(shared, 1, &calls));
	must(!game_play(shared, 0, &calls) && waitpid(child, &status, 0) == child && !status);
}

static void *lock_once(void *mutex)
{
	must(!pthread_mutex_lock(mutex) && !pthread_mutex_unlock(mutex));
	return NULL;
}

/* A thread waits for a mutex, and must not burn its CPU. After a play, the holder has a bias. */
static void step_block(void)
{
	pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	struct timespec before;
	pthread_t thread;

	must(!pthread_mutex_lock(&mutex));
	clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &before);
	thread = start(lock_once, &mutex);
	nanosleep(&(struct timespec){ .tv_nsec = 2 * WAIT_NS }, NULL);
	must(since(CLOCK_PROCESS_CPUTIME_ID, before) < WAIT_NS / 2);
	must(!pthread_mutex_unlock(&mutex) && !pthread_join(thread, NULL));
}

/* So many contended mutexes that a report outgrows its first mapping. */
static void step_contend_widely(void)
{
	static pthread_mutex_t mutexes[1000];

	for (size_t i = 0; i < ARRAY_SIZE(mutexes); i++) {
		must(!pthread_mutex_lock(&mutexes[i]));
		must(pthread_mutex_timedlock(&mutexes[i], &(struct timespec){}) == ETIMEDOUT);
	}
}

static void *allocate(void *stop)
{
	while (!*(_Atomic bool *)stop) {
		void *volatile memory = malloc(100000);

		free(memory);
	}
	return NULL;
}

static void step_fork_while_allocating(void)
{
	_Atomic bool stop = false;
	pthread_t threads[] = { start(allocate, &stop), start(allocate, &stop) };

	for (int i = 0; i < 10; i++) {
		pid_t child = fork();
		int status;

		if (!child) {
			must(!prctl(PR_SET_PDEATHSIG, SIGKILL));
			step_play();
			_exit(0);
		}
		must(waitpid(child, &status, 0) == child && !status);
	}
	stop = true;
	must(!pthread_join(threads[0], NULL) && !pthread_join(threads[1], NULL));
}

/* Answer @action to the calls in @numbers if @listed, and otherwise to all the others. */
static void filter(const int *numbers, size_t count, bool listed, unsigned int action)
{
	struct sock_filter code[64] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0) };
	struct sock_fprog program = { 1, code };

	for (size_t i = 0; i < count; i++)
		code[program.len++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, numbers[i],
								   count - i, 0);
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET,
							   listed ? SECCOMP_RET_ALLOW : action);
	code[program.len++] = (struct sock_filter)BPF_STMT(BPF_RET,
							   listed ? action : SECCOMP_RET_ALLOW);
	must(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	must(!syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &program));
}

static const int unusual_calls[] = {
	SYS_membarrier, SYS_sched_setaffinity, SYS_sched_getaffinity,
	SYS_ioctl,	SYS_futex_waitv,       SYS_sched_getscheduler,
	SYS_mremap,
};

static void step_refuse_unusual(void)
{
	filter(unusual_calls, ARRAY_SIZE(unusual_calls), true, SECCOMP_RET_ERRNO | EPERM);
}

static void step_kill_for_unusual(void)
{
	filter(unusual_calls, ARRAY_SIZE(unusual_calls), true, SECCOMP_RET_KILL_PROCESS);
}

/* What the other steps need on glibc. */
static void step_kill_for_all_else(void)
{
	static const int numbers[] = {
		SYS_futex,
		SYS_clone,
		SYS_clone3,
		SYS_mmap,
		SYS_munmap,
		SYS_mprotect,
		SYS_madvise,
		SYS_brk,
		SYS_rseq,
		SYS_rt_sigaction,
		SYS_rt_sigprocmask,
		SYS_set_robust_list,
		SYS_clock_nanosleep,
		SYS_clock_gettime,
		SYS_getrandom,
		SYS_write,
		SYS_exit,
		SYS_exit_group,
		SYS_restart_syscall,
	};

	filter(numbers, ARRAY_SIZE(numbers), false, SECCOMP_RET_KILL_PROCESS);
}

static void step_exec(void)
{
	*--rest = "probe";
	execv("/proc/self/exe", rest);
	abort();
}

static void step_reuse_descriptors(void)
{
	closefrom(STDERR_FILENO + 1);
	for (int i = 0; i < 8; i++)
		must(epoll_create1(0) >= 0);
}

static void step_standard_descriptors_are_closed(void)
{
	for (int fd = 0; fd <= STDERR_FILENO; fd++)
		must(fcntl(fd, F_GETFD) < 0);
}

/* Under the usual limit, which root would be excused from. */
static void step_lock_memory(void)
{
	must(!setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ 8 << 20, 8 << 20 }));
	must(getuid() || !setuid(65534));
	must(!mlockall(MCL_CURRENT | MCL_FUTURE));
}

static void *play_later(void *barrier)
{
	pthread_barrier_wait(barrier);
	return play(&game);
}

/* The second thread first locks when there is no memory left. */
static void step_play_without_memory(void)
{
	pthread_barrier_t barrier;
	pthread_t thread;

	must(!pthread_barrier_init(&barrier, NULL, 2));
	thread = start(play_later, &barrier);
	must(!setrlimit(RLIMIT_AS, &(struct rlimit){ 0, 0 }));
	pthread_barrier_wait(&barrier);
	play(NULL);
	must(!pthread_join(thread, NULL));
}

static void take_steps(void);

static void *go_on(void *main_thread)
{
	must(!pthread_join(*(pthread_t *)main_thread, NULL));
	take_steps();
	_exit(0);
}

static void step_end_main(void)
{
	static pthread_t main_thread;

	main_thread = pthread_self();
	start(go_on, &main_thread);
	pthread_exit(NULL);
}

#define STEP(name)                 \
	{                          \
#name, step_##name \
	}

static const struct step {
	const char *name;
	void (*take)(void);
} steps[] = {
	STEP(play),
	STEP(on_marklock),
	STEP(on_glibc),
	STEP(some_thread_is_unattached),
	STEP(realtime_wait),
	STEP(monotonic_wait),
	STEP(any_wait),
	STEP(play_between_processes),
	STEP(block),
	STEP(contend_widely),
	STEP(fork_while_allocating),
	STEP(refuse_unusual),
	STEP(kill_for_unusual),
	STEP(kill_for_all_else),
	STEP(exec),
	STEP(reuse_descriptors),
	STEP(standard_descriptors_are_closed),
	STEP(lock_memory),
	STEP(play_without_memory),
	STEP(end_main),
};

static void take_steps(void)
{
	while (*rest) {
		const struct step *step = steps;

		while (strcmp(step->name, *rest) != 0)
			must(++step < steps + ARRAY_SIZE(steps));
		rest++;
		step->take();
	}
}

int main(int argc, char **argv)
{
	must(argc > 1);
	rest = argv + 1;
	take_steps();
	return 0;
}
