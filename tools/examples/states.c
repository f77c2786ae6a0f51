// SPDX-License-Identifier: MIT
/* Takes objects through every state and both bulk operations, and prints the header at each step. */
#include <errno.h>
#include <marklock.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* HotSpot's thresholds, which are the defaults. */
#define REBIAS_AT 20
#define REVOKE_AT 40

struct batch {
	marklock_t *locks;
	int count;
};

static void check(int err)
{
	if (err) {
		fprintf(stderr, "states: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

static struct marklock_info inspect(const marklock_t *lock)
{
	struct marklock_info info;

	check(marklock_inspect(lock, &info));
	return info;
}

static void show(const char *step, const marklock_t *lock, enum marklock_state expected)
{
	char text[2048];

	check(marklock_layout(lock, text, sizeof(text)));
	printf("== %s\n%s\n", step, text);
	if (inspect(lock).state != expected) {
		fprintf(stderr, "states: with default settings, the lock would be %s\n",
			marklock_state_name(expected));
		exit(1);
	}
}

static void show_costs(void)
{
	struct marklock_stats stats;

	marklock_stats(NULL, &stats);
	printf("So far: %llu revocations, %llu bulk rebias, %llu bulk revoke\n\n",
	       (unsigned long long)stats.revocations, (unsigned long long)stats.bulk_rebiases,
	       (unsigned long long)stats.bulk_revokes);
}

static void *lock_each(void *arg)
{
	const struct batch *batch = arg;

	for (int i = 0; i < batch->count; i++) {
		MARKLOCK_SYNCHRONIZED(&batch->locks[i]);
	}
	return NULL;
}

static void in_another_thread(void *(*fn)(void *), void *arg)
{
	pthread_t thread;

	check(pthread_create(&thread, NULL, fn, arg));
	check(pthread_join(thread, NULL));
}

static void *visit(void *lock)
{
	MARKLOCK_SYNCHRONIZED(lock);
	show("A second thread enters, and revokes the bias", lock, MARKLOCK_THIN);
	return NULL;
}

static void one_object(void)
{
	static marklock_t lock, copy;
	struct batch batch = { &lock, 1 };
	marklock_class_t *klass;
	pthread_t contender;
	uint32_t hash;

	show("All zero", &lock, MARKLOCK_ANONYMOUS);
	check(marklock_class_open(NULL, "Account", &klass));
	check(marklock_init(&lock, klass));
	show("A new object of a class", &lock, MARKLOCK_ANONYMOUS);
	check(marklock_enter(&lock));
	show("The first thread enters", &lock, MARKLOCK_BIASED);
	check(marklock_exit(&lock));
	show("It leaves, and the bias stays", &lock, MARKLOCK_BIASED);
	in_another_thread(visit, &lock);
	show("The second thread leaves", &lock, MARKLOCK_UNLOCKED);
	check(marklock_hash(&lock, &hash));
	show("Its hash is taken", &lock, MARKLOCK_UNLOCKED);

	check(marklock_enter(&lock));
	check(pthread_create(&contender, NULL, lock_each, &batch));
	while (inspect(&lock).state != MARKLOCK_INFLATED)
		usleep(100);
	show("Two threads contend", &lock, MARKLOCK_INFLATED);
	check(marklock_exit(&lock));
	check(pthread_join(contender, NULL));
	check(marklock_deflate(&lock));
	show("Both leave, and it is deflated", &lock, MARKLOCK_UNLOCKED);

	check(marklock_move(&lock, &copy));
	check(marklock_grow_older(&copy, NULL));
	check(marklock_mark(&lock, &copy));
	show("A collector moves it: the old place", &lock, MARKLOCK_MARKED);
	show("The new place", &copy, MARKLOCK_UNLOCKED);
}

static void one_class(void)
{
	static marklock_t locks[REVOKE_AT], late;
	marklock_t *last_rebiased = &locks[REBIAS_AT - 1];
	struct batch rest = { &locks[REBIAS_AT], REVOKE_AT - REBIAS_AT };
	marklock_class_t *klass;

	check(marklock_class_open(NULL, "Message", &klass));
	for (int i = 0; i < REVOKE_AT; i++)
		check(marklock_init(&locks[i], klass));
	lock_each(&(struct batch){ locks, REVOKE_AT });
	show("One thread has locked 40 objects of a class: the 20th", last_rebiased,
	     MARKLOCK_BIASED);

	in_another_thread(lock_each, &(struct batch){ locks, REBIAS_AT });
	show("Another locks 20 of them. The 19th was revoked", last_rebiased - 1,
	     MARKLOCK_UNLOCKED);
	show("Bulk rebias: the 20th has a new owner and a new epoch", last_rebiased,
	     MARKLOCK_BIASED);
	show_costs();

	lock_each(&rest);
	in_another_thread(lock_each, &rest);
	show("Bulk revoke: 20 more have changed hands in the new epoch", &locks[REVOKE_AT - 1],
	     MARKLOCK_UNLOCKED);
	check(marklock_init(&late, klass));
	show("A new object of that class takes no bias", &late, MARKLOCK_UNLOCKED);
	show_costs();
}

int main(void)
{
	one_object();
	one_class();
	return 0;
}
