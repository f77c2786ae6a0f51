// SPDX-License-Identifier: GPL-2.0
/* Workloads for the reader of private memory. It has the static library, to get at its tables. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "domain/beacon.h"
#include "domain/domain.h"
#include "stage.h"

#define STACK_SIZE (256U << 10)
#define BRIEF_MS   5

static const char usage[] =
	"usage: inward MODE [ARGUMENT]\n"
	"\n"
	"It prints what planted does. The modes with mutexes are for `marklock run`.\n"
	"\n"
	"idle           uses no lock\n"
	"mixed REGION   alice holds `a` and wants the region's lock, and bob the other way round\n"
	"lost REGION    the same, and then it closes its descriptors and deletes the file\n"
	"ring COUNT     so many threads each hold a lock and want the next\n"
	"brief          alice and bob want each other's locks, again and again, with a deadline\n"
	"class          holds the lock of the class `accounts` twice\n"
	"undumped       holds a lock that cores leave out\n"
	"layout         holds a lock, and claims to have another layout\n"
	"count          holds a lock, and claims to have too many slots\n"
	"pointer        holds a lock, and has lost its slots\n"
	"scribble       keeps writing noise to its tables\n"
	"mutexes        main took `first` when it was alone, and wants `second`; bob the other way\n"
	"both           as mutexes, but `second` is a marklock\n"
	"relock         main locks `first` twice\n"
	"orphan         bob ends with `first` locked, and main wants it\n"
	"shared         bob holds `first` and wants a shared mutex; main the other way round\n"
	"reads COUNT    bob reads a reader-writer lock so many times, stays in, and wants `first`;\n"
	"               main holds `first` and wants to write\n"
	"writes         main writes and wants `first`; bob holds `first` and wants to read\n"
	"upgrade        main reads, and wants to write\n"
	"read COUNT     bob reads so many locks, and leaves all but the last\n"
	"stays COUNT    bob reads so many locks, and stays in\n"
	"crowd COUNT    so many threads block, each on a mutex of its own, and then it ends\n";

static const char *argument;
static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t all_hold;

static unsigned int count(void)
{
	require(argument);
	return (unsigned int)strtoul(argument, NULL, 10);
}

static pthread_t start(void *(*fn)(void *), void *arg)
{
	pthread_attr_t attr;
	pthread_t thread;

	require(!pthread_attr_init(&attr) && !pthread_attr_setstacksize(&attr, STACK_SIZE));
	require(!pthread_create(&thread, &attr, fn, arg));
	return thread;
}

static void enter(struct task *task)
{
	require(!marklock_enter(task->wants.word));
}

static void enter_briefly(struct task *task)
{
	for (;;) {
		struct timespec deadline = after_ms(CLOCK_MONOTONIC, BRIEF_MS);

		require(marklock_enter_until(task->wants.word, &deadline) == ETIMEDOUT);
	}
}

static void cross(struct planted_lock a, struct planted_lock b, void (*run)(struct task *task))
{
	struct task *alice = task_start((struct task){ "alice", run, a, .wants = b });
	struct task *bob = task_start((struct task){ "bob", run, b, .wants = a });

	task_block(alice);
	task_block(bob);
}

static void idle(void)
{
}

static void mixed(void)
{
	struct planted_lock shared;

	require(!marklock_region_open(argument, sizeof(marklock_t), &shared.region));
	shared.word = marklock_region_data(shared.region);
	cross(plant_lock("a"), shared, enter);
}

static void lost(void)
{
	mixed();
	closefrom(STDERR_FILENO + 1);
	require(!unlink(argument));
}

static void brief(void)
{
	cross(plant_lock("a"), plant_lock("b"), enter_briefly);
}

static marklock_t *ring_locks;

static void *ring_member(void *own)
{
	require(!marklock_enter(own));
	pthread_barrier_wait(&all_hold);
	require(!marklock_enter(&ring_locks[((marklock_t *)own - ring_locks + 1) % count()]));
	return NULL;
}

static void ring(void)
{
	ring_locks = calloc(count(), sizeof(*ring_locks));
	require(ring_locks && !pthread_barrier_init(&all_hold, NULL, count() + 1));
	for (unsigned int i = 0; i < count(); i++)
		start(ring_member, &ring_locks[i]);
	pthread_barrier_wait(&all_hold);
}

static void class(void)
{
	marklock_class_t *accounts;

	require(!marklock_class_open(NULL, "accounts", &accounts));
	for (int i = 0; i < 2; i++)
		require(!marklock_enter(marklock_class_lock(accounts)));
}

static void undumped(void)
{
	size_t size = (size_t)getpagesize();
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	require(page != MAP_FAILED && !madvise(page, size, MADV_DONTDUMP));
	require(!marklock_enter(page));
}

static void layout(void)
{
	class();
	ml_beacon[ML_BEACON_LAYOUT]++;
}

static void too_many_slots(void)
{
	class();
	ml_private.header->nr_slots = UINT32_MAX;
}

static void pointer(void)
{
	class();
	ml_private.slots.origins[0] = 1;
}

static void fill(void *bytes, size_t size, uint64_t *seed)
{
	for (size_t i = 0; i < size; i++)
		((volatile char *)bytes)[i] = (char)next_random(seed);
}

/* Most of the time the counts pass their checks, so that the reader goes on to the noise. */
static void scribble(void)
{
	struct marklock_header *header, noise;
	struct marklock_slot *slot;
	uint64_t seed = 1;

	require(!marklock_enter(plant_lock("a").word));
	header = ml_private.header;
	slot = ml_slot(&ml_private, 1);
	announce_ready();
	for (;;) {
		fill(&noise, sizeof(noise), &seed);
		noise.nr_slots = next_random(&seed) % 8 ? 1 : next_random(&seed) % 70000;
		noise.nr_classes %= 80;
		noise.nr_levels = !(next_random(&seed) % 8);
		noise.name_levels = 1;
		*header = noise;
		fill(slot, sizeof(*slot), &seed);
		slot->number = 1;
		fill(ml_private.names[0], 16 * sizeof(**ml_private.names), &seed);
		usleep(100);
	}
}

static void introduce_bob(void)
{
	require(!pthread_setname_np(pthread_self(), "bob"));
	printf("bob_tid=%d\n", gettid());
}

static void *bob_with_mutex(void *own)
{
	introduce_bob();
	require(!pthread_mutex_lock(own));
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(own == &first ? &second : &first);
	return NULL;
}

static void *bob_with_marklock(void *own)
{
	introduce_bob();
	require(!marklock_enter(own));
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(&first);
	return NULL;
}

static void meet_bob(pthread_mutex_t *own, void *(*bob)(void *), void *bobs)
{
	require(!pthread_mutex_lock(own) && !pthread_barrier_init(&all_hold, NULL, 2));
	start(bob, bobs);
	pthread_barrier_wait(&all_hold);
	announce_ready();
}

static void mutexes(void)
{
	meet_bob(&first, bob_with_mutex, &second);
	pthread_mutex_lock(&second);
}

static void both(void)
{
	marklock_t *lock = plant_lock("second").word;

	meet_bob(&first, bob_with_marklock, lock);
	require(!marklock_enter(lock));
}

static void shared(void)
{
	pthread_mutexattr_t attr;

	require(!pthread_mutexattr_init(&attr) &&
		!pthread_mutexattr_setpshared(&attr, PTHREAD_PROCESS_SHARED) &&
		!pthread_mutex_init(&second, &attr));
	meet_bob(&second, bob_with_mutex, &first);
	pthread_mutex_lock(&first);
}

static void relock(void)
{
	require(!pthread_mutex_lock(&first));
	announce_ready();
	pthread_mutex_lock(&first);
}

static void *lock_and_end(void *mutex)
{
	introduce_bob();
	require(!pthread_mutex_lock(mutex));
	return NULL;
}

static void orphan(void)
{
	require(!pthread_join(start(lock_and_end, &first), NULL));
	announce_ready();
	pthread_mutex_lock(&first);
}

static pthread_rwlock_t books[100];

static void *bob_reads(void *unused __attribute__((unused)))
{
	introduce_bob();
	for (unsigned int i = count(); i > 1; i--)
		require(!pthread_rwlock_rdlock(books) && !pthread_rwlock_unlock(books));
	require(!pthread_rwlock_rdlock(books) && !pthread_rwlock_rdlock(books));
	pthread_barrier_wait(&all_hold);
	pthread_mutex_lock(&first);
	return NULL;
}

static void reads(void)
{
	meet_bob(&first, bob_reads, NULL);
	pthread_rwlock_wrlock(books);
}

static void *bob_wants_to_read(void *unused __attribute__((unused)))
{
	introduce_bob();
	require(!pthread_mutex_lock(&first));
	pthread_barrier_wait(&all_hold);
	pthread_rwlock_rdlock(books);
	return NULL;
}

static void writes(void)
{
	require(!pthread_rwlock_wrlock(books));
	meet_bob(&second, bob_wants_to_read, NULL);
	pthread_mutex_lock(&first);
}

static void upgrade(void)
{
	require(!pthread_rwlock_rdlock(books));
	announce_ready();
	pthread_rwlock_wrlock(books);
}

static void *bob_reads_many(void *leaves)
{
	introduce_bob();
	require(count() <= ARRAY_SIZE(books));
	for (unsigned int i = 0; i < count(); i++)
		require(!pthread_rwlock_rdlock(&books[count() - 1 - i]));
	for (unsigned int i = 1; leaves && i < count(); i++)
		require(!pthread_rwlock_unlock(&books[i]));
	pthread_barrier_wait(&all_hold);
	stay();
}

static void have_read(void)
{
	meet_bob(&first, bob_reads_many, books);
}

static void stays(void)
{
	meet_bob(&first, bob_reads_many, NULL);
}

static _Atomic pid_t newest;

static void *join_crowd(void *mutex)
{
	newest = gettid();
	pthread_mutex_lock(mutex);
	return NULL;
}

static void crowd(void)
{
	pthread_mutex_t *each = calloc(count(), sizeof(pthread_mutex_t));

	for (unsigned int i = 0; i < count(); i++) {
		require(each && !pthread_mutex_lock(&each[i]));
		newest = 0;
		start(join_crowd, &each[i]);
		AWAIT(newest && in_kernel_sleep(newest));
	}
	_exit(0);
}

static const struct {
	const char *name;
	void (*run)(void);
} modes[] = {
	{ "idle", idle },	  { "mixed", mixed },
	{ "ring", ring },	  { "brief", brief },
	{ "class", class },	  { "undumped", undumped },
	{ "layout", layout },	  { "count", too_many_slots },
	{ "pointer", pointer },	  { "mutexes", mutexes },
	{ "scribble", scribble }, { "both", both },
	{ "relock", relock },	  { "orphan", orphan },
	{ "shared", shared },	  { "crowd", crowd },
	{ "lost", lost },	  { "reads", reads },
	{ "writes", writes },	  { "upgrade", upgrade },
	{ "read", have_read },	  { "stays", stays },
};

int main(int argc, char **argv)
{
	setlinebuf(stdout);
	for (size_t i = 0; argc > 1 && i < ARRAY_SIZE(modes); i++) {
		if (strcmp(argv[1], modes[i].name))
			continue;
		argument = argv[2];
		stage_open(NULL, 0);
		printf("first_address=%p\nsecond_address=%p\n", (void *)&first, (void *)&second);
		printf("book_address=%p\n", (void *)books);
		modes[i].run();
		announce_ready();
		stay();
	}
	fputs(usage, stderr);
	return 2;
}
