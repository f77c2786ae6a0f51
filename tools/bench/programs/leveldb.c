// SPDX-License-Identifier: MIT
/* Four threads put keys into one LevelDB database in the current directory, and get them back. */
#include <leveldb/c.h>
#include <stdio.h>

#include "job.h"

#define KEYS 10000

struct pair {
	char key[24];
	char value[100];
};

static leveldb_t *db;

static void check(const char *error)
{
	if (error)
		errx(1, "%s", error);
}

static struct pair pair_for(unsigned int thread, unsigned int number)
{
	struct pair pair = { 0 };

	snprintf(pair.key, sizeof(pair.key), "%u:%u", number, thread);
	snprintf(pair.value, sizeof(pair.value), "value %u of thread %u", number, thread);
	return pair;
}

static void put_keys(unsigned int thread)
{
	leveldb_writeoptions_t *options = leveldb_writeoptions_create();

	for (unsigned int i = 0; i < KEYS; i++) {
		struct pair pair = pair_for(thread, i);
		char *error = NULL;

		leveldb_put(db, options, pair.key, strlen(pair.key), pair.value, sizeof(pair.value),
			    &error);
		check(error);
	}
	leveldb_writeoptions_destroy(options);
}

static void get_keys(unsigned int thread)
{
	leveldb_readoptions_t *options = leveldb_readoptions_create();

	for (unsigned int i = 0; i < KEYS; i++) {
		struct pair pair = pair_for(thread, i);
		char *error = NULL;
		size_t size;
		char *value = leveldb_get(db, options, pair.key, strlen(pair.key), &size, &error);

		check(error);
		if (!value || size != sizeof(pair.value) || memcmp(value, pair.value, size) != 0)
			errx(1, "key %s does not have its value", pair.key);
		leveldb_free(value);
	}
	leveldb_readoptions_destroy(options);
}

static void *work(void *number)
{
	unsigned int thread = *(unsigned int *)number;

	put_keys(thread);
	get_keys(thread);
	return NULL;
}

int main(void)
{
	leveldb_options_t *options = leveldb_options_create();
	char *error = NULL;

	leveldb_options_set_create_if_missing(options, 1);
	db = leveldb_open(options, ".", &error);
	check(error);
	run_threads(work);
	leveldb_close(db);
	leveldb_options_destroy(options);
	return 0;
}
