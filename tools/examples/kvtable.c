// SPDX-License-Identifier: MIT
/*
 * A key-value table in a file that the program maps itself. Any number of processes may use it at
 * once, and any of them may be killed at any instruction. The file has the program's own format,
 * with the lock inside it. The library keeps its tables beside it, in FILE.lock.
 *
 * A change is written to a journal, committed by one store, and then applied. Whoever finds that a
 * writer died applies it again. Changes are not synced one by one, so a power loss can lose recent
 * ones; the first opener after it drops the entries that are torn or out of reach.
 */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <marklock.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAGIC	   0x31656c626174766bULL /* "kvtable1" */
#define CAPACITY   1024U
#define KEY_SIZE   56
#define VALUE_SIZE 192

#define WRITERS		3U
#define KEYS_PER_WRITER 16U

enum {
	EMPTY,
	LIVE,
	DELETED,
};

struct entry {
	uint32_t checksum; /* of the rest, if LIVE */
	uint32_t state;
	char key[KEY_SIZE];
	char value[VALUE_SIZE];
};

struct table {
	uint64_t magic;
	marklock_t lock;
	uint32_t count;
	uint32_t repairs;
	uint32_t pending; /* 1 + the index that the journal is for, or 0 */
	struct entry journal;
	struct entry entries[CAPACITY];
};

static struct table *table;

__attribute__((noreturn)) static void die(const char *subject, const char *problem)
{
	fprintf(stderr, "kvtable: %s: %s\n", subject, problem);
	exit(2);
}

static void check(int err)
{
	if (err)
		die(strerror(err), marklock_error());
}

/* A kill can come between any two stores, so the compiler must keep their order. */
static void keep_order(void)
{
	atomic_signal_fence(memory_order_seq_cst);
}

static uint32_t fnv1a(const void *data, size_t size)
{
	uint32_t hash = 2166136261U;

	for (size_t i = 0; i < size; i++)
		hash = (hash ^ ((const unsigned char *)data)[i]) * 16777619U;
	return hash;
}

static uint32_t checksum(const struct entry *entry)
{
	return fnv1a((const char *)entry + sizeof(entry->checksum),
		     sizeof(*entry) - sizeof(entry->checksum));
}

static bool sound(const struct entry *entry)
{
	if (entry->state != LIVE)
		return entry->state == EMPTY || entry->state == DELETED;
	return entry->checksum == checksum(entry);
}

/* The entry that has @key, or else a place for it, or NULL if the table is full. */
static struct entry *probe(const char *key)
{
	uint32_t first = fnv1a(key, strlen(key));
	struct entry *place = NULL;

	for (uint32_t i = 0; i < CAPACITY; i++) {
		struct entry *entry = &table->entries[(first + i) % CAPACITY];

		if (entry->state == LIVE && !strncmp(entry->key, key, KEY_SIZE))
			return entry;
		if (entry->state != LIVE && !place)
			place = entry;
		if (entry->state == EMPTY)
			break;
	}
	return place;
}

static struct entry *find(const char *key)
{
	struct entry *entry = probe(key);

	return entry && entry->state == LIVE ? entry : NULL;
}

/* Whole, and where a search for its key ends. */
static bool usable(const struct entry *entry)
{
	return sound(entry) && (entry->state != LIVE || find(entry->key) == entry);
}

static void commit(struct entry *entry, const struct entry *new)
{
	table->journal = *new;
	table->journal.checksum = checksum(&table->journal);
	keep_order();
	table->pending = (uint32_t)(entry - table->entries) + 1;
	keep_order();
	table->count -= entry->state == LIVE;
	*entry = table->journal;
	table->count += entry->state == LIVE;
	keep_order();
	table->pending = 0;
	keep_order();
}

/* Safe to run again if it is killed itself. Only a @power_loss can damage other entries. */
static void repair(bool power_loss)
{
	if (table->pending && table->pending <= CAPACITY && sound(&table->journal))
		table->entries[table->pending - 1] = table->journal;
	keep_order();
	table->pending = 0;

	table->count = 0;
	for (struct entry *entry = table->entries; entry < table->entries + CAPACITY; entry++) {
		if (power_loss && !usable(entry))
			entry->state = DELETED;
		table->count += entry->state == LIVE;
	}
	table->repairs++;
}

static void lock_table(void)
{
	int err = marklock_enter(&table->lock);

	if (err == EOWNERDEAD) {
		repair(false);
		err = marklock_consistent(&table->lock);
	}
	check(err);
}

static void unlock_table(void)
{
	check(marklock_exit(&table->lock));
}

static void put(const char *key, const char *value)
{
	struct entry new = { .state = LIVE };
	struct entry *entry;

	if (snprintf(new.key, KEY_SIZE, "%s", key) >= KEY_SIZE ||
	    snprintf(new.value, VALUE_SIZE, "%s", value) >= VALUE_SIZE)
		die(key, "a key can have 55 bytes, and a value 191");

	lock_table();
	entry = probe(key);
	if (entry)
		commit(entry, &new);
	unlock_table();
	if (!entry)
		die(key, "the table is full");
}

static bool get(const char *key, char value[VALUE_SIZE])
{
	const struct entry *entry;

	lock_table();
	entry = find(key);
	snprintf(value, VALUE_SIZE, "%.*s", VALUE_SIZE - 1, entry ? entry->value : "");
	unlock_table();
	return entry;
}

static bool erase(const char *key)
{
	struct entry *entry;

	lock_table();
	entry = find(key);
	if (entry)
		commit(entry, &(struct entry){ .state = DELETED });
	unlock_table();
	return entry;
}

static bool consistent(void)
{
	uint32_t live = 0;
	bool right;

	lock_table();
	right = !table->pending;
	for (struct entry *entry = table->entries; entry < table->entries + CAPACITY; entry++) {
		right = right && usable(entry);
		live += entry->state == LIVE;
	}
	right = right && live == table->count;
	unlock_table();
	return right;
}

/* Runs with no other user, so it needs no lock. */
static int first_open(marklock_region_t *region __attribute__((unused)), enum marklock_opening how,
		      void *unused __attribute__((unused)))
{
	if (!table->magic) {
		memset(table, 0, sizeof(*table));
		keep_order();
		table->magic = MAGIC;
	} else if (how != MARKLOCK_OPEN_REOPENED) {
		/* NEW means that the side file was lost, and with it the threads that a word names. */
		table->lock = (marklock_t){ 0 };
		repair(true);
	}
	return 0;
}

static marklock_region_t *open_table(const char *path, bool create)
{
	struct marklock_region_options options = { .size = sizeof(*table),
						   .first_open = first_open };
	int fd = open(path, O_RDWR | O_CLOEXEC | (create ? O_CREAT : 0), 0600);
	marklock_region_t *region;
	char side[PATH_MAX];
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || (!status.st_size && ftruncate(fd, sizeof(*table))))
		die(path, strerror(errno));
	if (status.st_size && (size_t)status.st_size != sizeof(*table))
		die(path, "not a table");
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (table == MAP_FAILED)
		die(path, strerror(errno));
	close(fd);
	if (table->magic && table->magic != MAGIC)
		die(path, "not a table");

	if (snprintf(side, sizeof(side), "%s.lock", path) >= (int)sizeof(side))
		die(path, strerror(ENAMETOOLONG));
	options.data = table;
	check(marklock_region_open_with(side, &options, &region));
	return region;
}

/* What a writer's step does. An empty value stands for a deletion. */
static void plan(uint32_t writer, uint32_t step, char key[KEY_SIZE], char value[VALUE_SIZE])
{
	snprintf(key, KEY_SIZE, "crash-%u-%u", writer, step % KEYS_PER_WRITER);
	snprintf(value, VALUE_SIZE, "%0*u", VALUE_SIZE - 1, step);
	if (step % 5 == 4)
		*value = '\0';
}

static void take_step(uint32_t writer, atomic_uint *done)
{
	char key[KEY_SIZE], value[VALUE_SIZE];

	plan(writer, *done, key, value);
	if (*value)
		put(key, value);
	else
		erase(key);
	++*done;
}

static pid_t start_writer(uint32_t writer, atomic_uint *done)
{
	pid_t pid = fork();

	if (pid < 0)
		die("fork", strerror(errno));
	if (pid)
		return pid;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (;;)
		take_step(writer, done);
}

static bool shows_step(uint32_t writer, uint32_t step)
{
	char key[KEY_SIZE], planned[VALUE_SIZE], found[VALUE_SIZE];

	plan(writer, step, key, planned);
	get(key, found);
	return !strcmp(found, planned);
}

/* Every finished step must show, except that the unfinished one may have replaced the oldest. */
static bool kill_writer(pid_t pid, uint32_t writer, const atomic_uint *done)
{
	bool right;
	int status;

	kill(pid, SIGKILL);
	right = waitpid(pid, &status, 0) == pid && WIFSIGNALED(status) &&
		WTERMSIG(status) == SIGKILL;
	for (uint32_t back = 1; back < KEYS_PER_WRITER; back++)
		right &= shows_step(writer, *done - back);
	right &= shows_step(writer, *done - KEYS_PER_WRITER) || shows_step(writer, *done);
	return right && consistent();
}

static bool run_crash(char **args)
{
	atomic_uint *done = mmap(NULL, WRITERS * sizeof(*done), PROT_READ | PROT_WRITE,
				 MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	unsigned int seed = (unsigned int)getpid();
	uint32_t repairs = table->repairs;
	pid_t pids[WRITERS];
	bool right = true;
	long killed = 0;
	char *end;
	long kills = strtol(args[0], &end, 10);

	if (*end || kills < (long)WRITERS)
		die(args[0], "the number of kills must be 3 or more");
	if (done == MAP_FAILED)
		die("mmap", strerror(errno));
	for (uint32_t i = 0; i < WRITERS; i++) {
		while (done[i] < KEYS_PER_WRITER)
			take_step(i, &done[i]);
		pids[i] = start_writer(i, &done[i]);
	}

	for (; right && killed < kills - (long)WRITERS; killed++) {
		uint32_t victim = (uint32_t)rand_r(&seed) % WRITERS;

		usleep((useconds_t)rand_r(&seed) % 3000);
		right = kill_writer(pids[victim], victim, &done[victim]);
		pids[victim] = start_writer(victim, &done[victim]);
	}
	for (uint32_t i = 0; i < WRITERS; i++, killed++)
		right &= kill_writer(pids[i], i, &done[i]);

	printf("%ld writers killed, %u repairs: %s\n", killed, table->repairs - repairs,
	       right ? "no change lost or torn" : "DAMAGED");
	return right;
}

static bool run_put(char **args)
{
	put(args[0], args[1]);
	return true;
}

static bool run_get(char **args)
{
	char value[VALUE_SIZE];

	return get(args[0], value) && puts(value) >= 0;
}

static bool run_delete(char **args)
{
	return erase(args[0]);
}

/* From a copy, so that a slow reader of the output holds nobody up. */
static bool run_list(char **args __attribute__((unused)))
{
	static struct entry copy[CAPACITY];

	lock_table();
	memcpy(copy, table->entries, sizeof(copy));
	unlock_table();
	for (const struct entry *entry = copy; entry < copy + CAPACITY; entry++) {
		if (entry->state == LIVE)
			printf("%.*s\t%.*s\n", KEY_SIZE, entry->key, VALUE_SIZE, entry->value);
	}
	return true;
}

static bool run_check(char **args __attribute__((unused)))
{
	bool right = consistent();

	printf("%u entries, %u repairs: %s\n", table->count, table->repairs,
	       right ? "consistent" : "DAMAGED");
	return right;
}

int main(int argc, char **argv)
{
	static const struct command {
		const char *name;
		bool (*run)(char **args);
		int nr_args;
		bool creates;
	} commands[] = {
		{ "put", run_put, 2, true },	    { "get", run_get, 1, false },
		{ "delete", run_delete, 1, false }, { "list", run_list, 0, false },
		{ "check", run_check, 0, false },   { "crash", run_crash, 1, true },
	};

	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++) {
		const struct command *command = &commands[i];
		marklock_region_t *region;
		bool right;

		if (argc != 3 + command->nr_args || strcmp(argv[2], command->name) != 0)
			continue;
		region = open_table(argv[1], command->creates);
		right = command->run(argv + 3);
		check(marklock_region_close(region));
		return !right;
	}
	fprintf(stderr,
		"usage: kvtable FILE put KEY VALUE | get KEY | delete KEY | list | check | crash KILLS\n");
	return 2;
}
