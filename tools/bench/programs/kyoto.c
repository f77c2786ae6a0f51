// SPDX-License-Identifier: MIT
/* Four threads set keys in one Kyoto Cabinet hash database in the current directory, and get them. */
#include <kclangc.h>
#include <stdio.h>

#include "job.h"

#define KEYS 40000
#define GETS 3 /* of each key */

struct pair {
	char key[24];
	char value[40];
};

static KCDB *db;

static void check(int succeeded)
{
	if (!succeeded)
		errx(1, "%s", kcdbemsg(db));
}

static struct pair pair_for(unsigned int thread, unsigned int number)
{
	struct pair pair = { 0 };

	snprintf(pair.key, sizeof(pair.key), "%u:%u", number, thread);
	memcpy(pair.value, pair.key, sizeof(pair.key));
	return pair;
}

static void *work(void *number)
{
	unsigned int thread = *(unsigned int *)number;

	for (unsigned int i = 0; i < KEYS; i++) {
		struct pair pair = pair_for(thread, i);

		check(kcdbset(db, pair.key, strlen(pair.key), pair.value, sizeof(pair.value)));
	}
	for (unsigned int i = 0; i < GETS * KEYS; i++) {
		struct pair pair = pair_for(thread, i % KEYS);
		char value[sizeof(pair.value)];
		int size = kcdbgetbuf(db, pair.key, strlen(pair.key), value, sizeof(value));

		if (size != sizeof(value) || memcmp(value, pair.value, sizeof(value)) != 0)
			errx(1, "key %s does not have its value", pair.key);
	}
	return NULL;
}

int main(void)
{
	db = kcdbnew();
	check(kcdbopen(db, "kyoto.kch", KCOWRITER | KCOCREATE | KCOTRUNCATE));
	run_threads(work);
	if (kcdbcount(db) != (int64_t)THREADS * KEYS)
		errx(1, "the database has the wrong number of keys");
	check(kcdbclose(db));
	kcdbdel(db);
	return 0;
}
