// SPDX-License-Identifier: MIT
/*
 * A pre-fork server's cache. Its workers look entries up as readers, and fill in those that are
 * missing. One is killed while it reads, which costs nothing. Another is killed halfway through a
 * write, and the repairer drops that entry.
 */
#include <errno.h>
#include <marklock.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define WORKERS	 4
#define REQUESTS 20000 /* for each worker */
#define KEYS	 300
#define ENTRIES	 256

enum fate {
	LIVES,
	DIES_READING,
	DIES_WRITING,
};

struct entry {
	volatile unsigned int key; /* or 0 */
	volatile unsigned long value;
};

struct cache {
	marklock_t lock;
	struct entry entries[ENTRIES];
	struct entry *volatile changing;
	unsigned int repairs;
};

static struct cache *cache;
static enum fate fate;

static void check(int err)
{
	if (err) {
		fprintf(stderr, "cache: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

static unsigned long compute(unsigned int key)
{
	return (unsigned long)key * key;
}

/* This runs with the lock held alone, also in a reader's enter. */
static int repair(marklock_t *lock __attribute__((unused)), void *arg)
{
	struct cache *torn = arg;

	if (torn->changing)
		torn->changing->key = 0;
	torn->changing = NULL;
	torn->repairs++;
	return 0;
}

static bool look_up(unsigned int key, unsigned long *value)
{
	const struct entry *entry = &cache->entries[key % ENTRIES];

	MARKLOCK_SYNCHRONIZED_SHARED(&cache->lock);

	if (fate == DIES_READING)
		raise(SIGKILL);
	*value = entry->value;
	return entry->key == key;
}

static void store(unsigned int key, unsigned long value)
{
	struct entry *entry = &cache->entries[key % ENTRIES];

	MARKLOCK_SYNCHRONIZED(&cache->lock);

	cache->changing = entry;
	entry->key = key;
	if (fate == DIES_WRITING)
		raise(SIGKILL);
	entry->value = value;
	cache->changing = NULL;
}

/* Exits with 1 at a wrong answer. It meets its fate in the second half. */
static void work(unsigned int number, enum fate own_fate)
{
	for (unsigned int i = 0; i < REQUESTS; i++) {
		unsigned int key = (i * 7 + number) % KEYS + 1;
		unsigned long value;

		if (i == REQUESTS / 2)
			fate = own_fate;
		if (!look_up(key, &value))
			store(key, compute(key));
		else if (value != compute(key))
			_exit(1);
	}
	_exit(0);
}

int main(void)
{
	static const enum fate fates[WORKERS] = { DIES_READING, DIES_WRITING };
	const struct marklock_region_options options = { .size = sizeof(*cache) };
	int finished = 0, killed = 0, status;
	marklock_region_t *region;

	check(marklock_region_open_with(NULL, &options, &region));
	cache = marklock_region_data(region);
	marklock_set_repair(region, repair, cache);

	for (unsigned int i = 0; i < WORKERS; i++) {
		pid_t pid = fork();

		check(pid < 0 ? errno : 0);
		if (!pid)
			work(i, fates[i]);
	}
	while (wait(&status) > 0) {
		finished += !status;
		killed += WIFSIGNALED(status);
	}

	MARKLOCK_SYNCHRONIZED_SHARED(&cache->lock);

	printf("%d workers gave only right answers; %d were killed, which took %u repair\n",
	       finished, killed, cache->repairs);
	return finished + killed != WORKERS;
}
