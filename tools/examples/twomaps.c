// SPDX-License-Identifier: MIT
/*
 * Two parts of one program, such as two plugins, map the same file and know nothing of each other.
 * Each opens the region over its own mapping. The lock in the file is one lock at both addresses, so
 * a thread that holds it in one part can call into the other.
 */
#include <marklock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct account {
	marklock_t lock;
	int64_t balance;
};

static void check(int err)
{
	if (err) {
		fprintf(stderr, "twomaps: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

static marklock_region_t *open_account(int data, int tables)
{
	struct marklock_region_options options = { .size = sizeof(struct account) };
	marklock_region_t *region;

	options.data = mmap(NULL, options.size, PROT_READ | PROT_WRITE, MAP_SHARED, data, 0);
	if (options.data == MAP_FAILED) {
		perror("twomaps: mmap");
		exit(1);
	}
	check(marklock_region_open_fd(tables, &options, &region));
	return region;
}

/* Returns how deeply the caller then held the lock. */
static unsigned int deposit(struct account *account, int64_t amount)
{
	MARKLOCK_SYNCHRONIZED(&account->lock);

	account->balance += amount;
	return marklock_depth(&account->lock);
}

static bool use_both(struct account *mine, struct account *theirs)
{
	MARKLOCK_SYNCHRONIZED(&mine->lock);
	unsigned int depth = deposit(theirs, 100);

	printf("deposited at %p, at depth %u; the balance at %p is %lld\n", (void *)theirs, depth,
	       (void *)mine, (long long)mine->balance);
	return depth == 2 && mine->balance == 100;
}

int main(void)
{
	int data = memfd_create("data", MFD_CLOEXEC), tables = memfd_create("tables", MFD_CLOEXEC);
	marklock_region_t *first, *second;
	bool right;

	if (data < 0 || tables < 0 || ftruncate(data, sizeof(struct account))) {
		perror("twomaps: cannot make the files");
		return 1;
	}
	first = open_account(data, tables);
	second = open_account(data, tables);
	right = use_both(marklock_region_data(first), marklock_region_data(second));

	/* The first mapping is closed last. */
	check(marklock_region_close(second));
	check(marklock_region_close(first));
	return !right;
}
