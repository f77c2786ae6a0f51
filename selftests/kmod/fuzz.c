// SPDX-License-Identifier: GPL-2.0
/*
 * A fuzzer for the ioctls. Threads of several processes make requests, spoil some, remap the
 * memory under each other, scribble on slots, read /proc, take signals, and die in every way.
 *
 *	FUZZ_SEED	fixes each thread's choices, though not how the threads interleave
 *	FUZZ_ROUNDS	how many sets of processes to run
 *	FUZZ_FAULTS	if set, open the requests to the kernel's fault injection
 */
#include <kselftest_harness.h>
#include <poll.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "kmod/device.h"

#define PROCESSES 3
#define THREADS	  3
#define STEPS	  500
#define DOMAINS	  3
#define IDS	  16
/* The second lock and the second set are in other buckets than the first. */
#define PLACE(w)  (LOCK + 8 * below(w, 2))

enum {
	ATTACH,
	DETACH,
	PARK,
	WAKE,
	NOTIFY,
	HANDSHAKE,
	QUERY,
	REPORT,
	WATCH,
	RAISE,
	COMMANDS
};

static const struct command {
	unsigned long number;
	size_t flags; /* the field's offset */
	__u32 known_flags;
	int answers;   /* how many there are, from MARKLOCK_ANSWER on */
	int errors[4]; /* besides EFAULT and EINVAL */
} commands[COMMANDS] = {
#define COMMAND(name, type, last_flag, answers, ...)        \
	[name] = { MARKLOCK_IOC_##name,                     \
		   offsetof(struct marklock_##type, flags), \
		   (last_flag) ? 2 * (last_flag)-1 : 0,     \
		   answers,                                 \
		   { __VA_ARGS__ } }
	COMMAND(ATTACH, attach, MARKLOCK_ATTACH_SHARED, 0, EPROTONOSUPPORT, EACCES, EEXIST),
	COMMAND(DETACH, detach, MARKLOCK_DETACH_CLOSE, 0, ENOENT),
	COMMAND(PARK, park, MARKLOCK_PARK_ORDINARY, MARKLOCK_WOKE_STALLED + 1, ENOENT, EINTR),
	COMMAND(WAKE, wake, MARKLOCK_WAKE_ANYWHERE, 2, ENOENT),
	COMMAND(NOTIFY, notify, MARKLOCK_NOTIFY_HELD, IDS + 1, ENOENT),
	COMMAND(HANDSHAKE, handshake, MARKLOCK_HANDSHAKE_DOMAIN, 0, ENOENT),
	COMMAND(QUERY, query, 0, 0, ENOENT),
	COMMAND(REPORT, report, 0, 0, ENOENT),
	COMMAND(WATCH, watch, 0, 1, ENOENT, EEXIST),
	COMMAND(RAISE, raise, MARKLOCK_RAISE_PROBE, 2, ENOENT),
};

struct worker {
	uint64_t random;
	unsigned int index;
	__u64 domains[DOMAINS];
	__u64 ids[DOMAINS];
	int make_it_fail;
	_Atomic pid_t tid;
};

static struct {
	struct worker workers[PROCESSES][THREADS];
	atomic_long successes[COMMANDS];
	atomic_long choices[COMMANDS];
	atomic_long injected;
} * shared;

/* A view of @memory that any thread may replace at any time. Only the kernel touches it. */
static void *shaky;
static bool faults;

static uint32_t below(struct worker *w, uint32_t limit)
{
	return next_random(&w->random) % limit;
}

static __u64 odd_value(struct worker *w)
{
	static const __u64 edges[] = { 0,	  1,	      PAGE - 1,
				       INT32_MAX, UINT32_MAX, 0x7ffffffff000,
				       INT64_MAX, 1ULL << 63, 0xffffffff81000000,
				       UINT64_MAX };
	__u64 high = next_random(&w->random);

	return below(w, 2) ? edges[below(w, ARRAY_SIZE(edges))] :
			     high << 33 ^ next_random(&w->random);
}

static void *either_view(struct worker *w)
{
	return below(w, 8) ? memory : shaky;
}

/* The requests lie in the data, so that is full of small numbers. */
static __u64 display_address(struct worker *w)
{
	return below(w, 4) ? (uintptr_t)either_view(w) + TABLES_SIZE + 4 * below(w, PAGE / 4) :
			     odd_value(w);
}

static void fill_park(struct worker *w, __u64 id, struct marklock_park *args)
{
	static const __u32 rare[] = { MARKLOCK_PARK_BRIEF, MARKLOCK_PARK_NO_SLEEP,
				      MARKLOCK_PARK_NO_QUEUE, MARKLOCK_PARK_ORDINARY };
	__u32 state = below(w, 2) ? CONTENDING : IDLING;

	args->lock = slot(id)->lock = PLACE(w);
	args->flags = state == IDLING ? MARKLOCK_PARK_WAIT : 0;
	args->set = slot(id)->set = args->flags ? PLACE(w) : 0;
	for (size_t i = 0; i < ARRAY_SIZE(rare); i++)
		args->flags |= below(w, 6) ? 0 : rare[i];
	args->ticket = slot(id)->ticket = below(w, 8);
	args->state = set_state(id, below(w, 8) ? state : below(w, MARKLOCK_STATE_STEP));
	args->priority = below(w, 3);
	args->cell = below(w, 4) ? 0 : below(w, MARKLOCK_CELLS + 1);
	args->holder = below(w, 4) ? 0 : below(w, IDS);
	args->word = display_address(w);
	args->name = display_address(w);
	args->class_name = display_address(w);
	if (below(w, 8)) {
		args->flags |= MARKLOCK_PARK_TIMED;
		args->deadline = now_ns() + below(w, 2 * NSEC_PER_MSEC);
	}
}

static struct marklock_bound some_bound(struct worker *w)
{
	return (struct marklock_bound){ .ticket = below(w, 4) ? 0 : below(w, 8),
					.priority = below(w, 3) };
}

/*
 * The module writes to the tables that a thread names, which for a private domain can be anywhere.
 * Keep them off the fuzzer's own memory.
 */
static bool spares_the_fuzzer(const struct marklock_attach *args)
{
	const __u64 addresses[] = { args->base, args->slot, args->buckets };

	for (size_t i = 0; i < ARRAY_SIZE(addresses); i++) {
		__u64 at = addresses[i];

		if (at >= PAGE && at <= INT64_MAX && at - (uintptr_t)memory >= TABLES_SIZE / 2 &&
		    at - (uintptr_t)shaky >= TABLES_SIZE / 2)
			return false;
	}
	return true;
}

static void fill(struct worker *w, int which, unsigned int place, union request *r)
{
	__u64 thread = 1 + below(w, IDS);

	memset(r, 0, sizeof(*r));
	r->domain = w->domains[place];
	switch (which) {
	case ATTACH:
		r->attach = view_args(either_view(w), thread);
		r->attach.base += 8 * place;
		if (place == DOMAINS - 1)
			r->attach.flags = 0;
		break;
	case DETACH:
		r->detach.flags = below(w, 4) ? 0 : MARKLOCK_DETACH_CLOSE;
		break;
	case PARK:
		fill_park(w, w->ids[place], &r->park);
		break;
	case WAKE:
		if (below(w, 4)) {
			r->wake.lock = PLACE(w);
			r->wake.before = some_bound(w);
		} else {
			r->wake.flags = MARKLOCK_WAKE_THREAD | below(w, 2) * MARKLOCK_WAKE_ANYWHERE;
			r->wake.thread = thread;
		}
		break;
	case NOTIFY:
		r->notify.lock = PLACE(w);
		r->notify.set = PLACE(w);
		r->notify.ticket = below(w, 10);
		r->notify.before = some_bound(w);
		r->notify.flags = below(w, 2 * MARKLOCK_NOTIFY_HELD);
		break;
	case HANDSHAKE:
		r->handshake.flags = below(w, 2) ? 0 : MARKLOCK_HANDSHAKE_DOMAIN;
		r->handshake.thread = r->handshake.flags ? 0 : thread;
		break;
	case QUERY:
		r->query.thread = thread;
		break;
	case REPORT:
		r->report.event = below(w, 3);
		r->report.owner = r->report.event ? 0 : thread;
		break;
	case WATCH:
		r->watch.id = thread;
		r->watch.entry = display_address(w) & ~7ULL;
		r->watch.origin = display_address(w);
		break;
	case RAISE:
		r->raise.id = thread;
		r->raise.flags = below(w, 4) ? 0 : MARKLOCK_RAISE_PROBE;
		break;
	}
}

static void spoil(struct worker *w, void *args, size_t size)
{
	__u64 value = odd_value(w);
	uint32_t bit = below(w, 8 * size);

	if (below(w, 2))
		memcpy(args + bit / 64 * 8, &value, sizeof(value));
	else
		((unsigned char *)args)[bit / 8] ^= 1 << bit % 8;
}

static bool documented(const struct command *command, int result)
{
	if (result >= 0 && !command->answers)
		return !result;
	if (result >= 0)
		return result >= MARKLOCK_ANSWER && result < MARKLOCK_ANSWER + command->answers;
	for (const int *err = command->errors; *err; err++)
		if (result == -*err)
			return true;
	return result == -EFAULT || result == -EINVAL || (faults && result == -ENOMEM);
}

static int issue(struct worker *w, unsigned long number, void *args)
{
	int result;

	if (!faults)
		return request(number, args);

	require(write(w->make_it_fail, "1", 1) == 1);
	result = request(number, args);
	while (write(w->make_it_fail, "0", 1) != 1)
		;
	shared->injected += result == -ENOMEM;
	return result;
}

/* One that is not closed here goes with its process. */
static void use_watcher(struct worker *w, int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };
	__u64 count = 1;

	if (below(w, 2))
		require(write(fd, &count, sizeof(count)) == sizeof(count) &&
			poll(&wanted, 1, 0) == 1);
	require(read(fd, &count, sizeof(count)) == sizeof(count) || errno == EAGAIN);
	if (below(w, 4))
		require(!close(fd));
}

static void make_request(struct worker *w)
{
	unsigned int place = below(w, 2) ? 0 : below(w, DOMAINS);
	int which = w->domains[place] ? (int)below(w, COMMANDS) : ATTACH;
	const struct command *command;
	size_t offset = LOCK + w->index * sizeof(union request);
	union request *r = memory + offset;
	void *view = either_view(w);
	__u32 flags;
	int result;

	if (which == DETACH && below(w, 8))
		which = WAKE;
	command = &commands[which];
	fill(w, which, place, r);
	while (!below(w, 5))
		spoil(w, r, _IOC_SIZE(command->number));
	if (which == ATTACH && !spares_the_fuzzer(&r->attach))
		return;
	memcpy(&flags, (void *)r + command->flags, sizeof(flags));

	result = issue(w, command->number, view + offset);
	if (!documented(command, result) ||
	    (result >= 0 && (flags & ~command->known_flags) && view == memory)) {
		fprintf(stderr, "# command %d with flags %#x returned %d\n", which, flags, result);
		abort();
	}
	if (result < 0)
		return;
	shared->successes[which]++;
	shared->choices[which] += result > MARKLOCK_ANSWER;
	if (which == ATTACH) {
		w->domains[place] = r->attach.domain;
		w->ids[place] = r->attach.thread % (IDS + 1);
	} else if (which == DETACH) {
		w->domains[place] = 0;
	} else if (which == WATCH && view == memory) {
		use_watcher(w, r->watch.fd);
	}
}

static void shake(struct worker *w)
{
	static const int protections[] = { PROT_NONE, PROT_READ, PROT_READ | PROT_WRITE };
	int protection = protections[below(w, 3)];

	if (!below(w, 4))
		munmap(shaky, sizeof(*tables));
	else if (!below(w, 4))
		madvise(shaky, sizeof(*tables), MADV_DONTNEED);
	else /* One offset in four is past the end of the file. */
		require(mmap(shaky, sizeof(*tables), protection, MAP_FIXED | MAP_SHARED, memory_fd,
			     below(w, 4) ? 0 : sizeof(*tables)) == shaky);
}

static void scribble(struct worker *w)
{
	if (below(w, 4))
		slot(below(w, IDS))->state = odd_value(w);
	else
		tables->header.backend_flags = below(w, 2) * MARKLOCK_DOMAIN_FUTEXES;
}

static void read_proc(struct worker *w)
{
	int fd = open(below(w, 2) ? "/proc/marklock/monitors" : "/proc/marklock/deadlocks",
		      O_RDONLY | O_CLOEXEC);
	char text[256];

	require(fd >= 0 && (!faults || write(w->make_it_fail, "1", 1) == 1));
	for (int reads = 0; reads < 3; reads++)
		require(pread(fd, text, 1 + below(w, sizeof(text)), below(w, 2) * below(w, 512)) >=
				0 ||
			faults);
	while (faults && write(w->make_it_fail, "0", 1) != 1)
		;
	close(fd);
}

static pthread_barrier_t started;

static void *work(void *arg)
{
	struct worker *w = arg;

	if (faults) {
		w->make_it_fail = open("/proc/thread-self/make-it-fail", O_WRONLY | O_CLOEXEC);
		require(w->make_it_fail >= 0);
	}
	/* After this nothing maps memory, which could land where @shaky was. */
	pthread_barrier_wait(&started);
	w->tid = gettid();

	for (uint32_t steps = STEPS / 2 + below(w, STEPS); steps; steps--) {
		uint32_t choice = below(w, 32);

		if (choice == 0)
			shake(w);
		else if (choice == 1)
			scribble(w);
		else if (choice == 2)
			require(request(commands[below(w, COMMANDS)].number ^ 0x40, shaky) ==
				-ENOTTY);
		else if (choice == 3)
			read_proc(w);
		else
			make_request(w);
	}

	switch (below(w, 8)) {
	case 0:
		kill(getpid(), SIGKILL);
		break;
	case 1:
		execl(BUSYBOX, "true", NULL);
		break;
	case 2:
		_exit(0);
	}
	syscall(SYS_exit, 0);
	return NULL;
}

static pid_t start_process(unsigned int number, uint64_t *random)
{
	struct worker *workers = shared->workers[number];
	pthread_t thread;
	pid_t child;

	for (unsigned int i = 0; i < THREADS; i++)
		workers[i] = (struct worker){ .random = next_random(random),
					      .index = number * THREADS + i };
	child = fork_child();
	if (child)
		return child;

	pthread_barrier_init(&started, NULL, THREADS);
	for (unsigned int i = 1; i < THREADS; i++)
		require(!pthread_create(&thread, NULL, work, &workers[i]));
	work(workers);
	abort();
}

/* Signals end the parks that nothing else will. False once the process has ended. */
static bool pester(pid_t child, struct worker *workers, uint64_t *random)
{
	pid_t tid = workers[next_random(random) % THREADS].tid;
	int status, signal;

	if (waitpid(child, &status, WNOHANG) != child) {
		if (tid)
			syscall(SYS_tgkill, child, tid, SIGURG);
		return true;
	}
	/* An injected fault can hit the writing of a signal frame. */
	signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	require(!status || signal == SIGKILL || (faults && signal == SIGSEGV));
	return false;
}

static void run_round(uint64_t seed)
{
	pid_t children[PROCESSES];
	unsigned int alive = PROCESSES;

	for (unsigned int i = 0; i < PROCESSES; i++)
		children[i] = start_process(i, &seed);
	while (alive) {
		usleep(2000);
		for (unsigned int i = 0; i < PROCESSES; i++) {
			if (children[i] && !pester(children[i], shared->workers[i], &seed)) {
				children[i] = 0;
				alive--;
			}
		}
	}
}

static void interrupt(int number __attribute__((unused)))
{
}

FIXTURE(fuzz){};

FIXTURE_SETUP(fuzz)
{
	open_device();
	shared = shared_memory(sizeof(*shared));
	shaky = map(PROT_READ | PROT_WRITE, MAP_SHARED);
	faults = getenv("FUZZ_FAULTS");
	/* SIGURG is ignored again after an exec. */
	ASSERT_EQ(0, sigaction(SIGURG, &(struct sigaction){ .sa_handler = interrupt }, NULL));
}

FIXTURE_TEARDOWN(fuzz)
{
}

TEST_F_TIMEOUT(fuzz, ioctls, 900)
{
	uint64_t seed = setting_of("FUZZ_SEED", 1);

	TH_LOG("FUZZ_SEED=%llu", (unsigned long long)seed);
	for (unsigned long rounds = setting_of("FUZZ_ROUNDS", 3); rounds; rounds--) {
		run_round(next_random(&seed));
		AWAIT(module_is_idle());
	}

	/* A fuzzer that is always refused tests nothing. */
	for (int which = 0; which < COMMANDS; which++)
		EXPECT_GT((long)shared->successes[which], 0);
	EXPECT_GT((long)shared->choices[WAKE], 0);
	EXPECT_GT((long)shared->choices[NOTIFY], 0);
	EXPECT_GT((long)shared->choices[RAISE], 0);
	if (faults)
		EXPECT_GT((long)shared->injected, 0);
}

TEST_HARNESS_MAIN
