// SPDX-License-Identifier: MIT
/*
 * A log that grows while several processes append to it, and leaves no file behind. Its region is a
 * memfd, which each writer opens by descriptor. Whoever runs out of room doubles the region; the
 * others find the new part at the addresses they have, with no call of their own.
 */
#include <marklock.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRITERS	   3U
#define ENTRIES	   10000U /* by each writer */
#define FIRST_SIZE 4096U
#define MAX_SIZE   (64U << 20) /* costs addresses, and no memory */

struct entry {
	uint32_t writer;
	uint32_t number;
};

struct log {
	marklock_t lock;
	uint64_t count;
	struct entry entries[];
};

static void check(int err)
{
	if (err) {
		fprintf(stderr, "growlog: %s: %s\n", strerror(err), marklock_error());
		exit(1);
	}
}

/* Whoever comes first makes the region. For the others, the size is the least that they need. */
static marklock_region_t *open_log(int fd)
{
	const struct marklock_region_options options = { .size = FIRST_SIZE, .max_size = MAX_SIZE };
	marklock_region_t *region;

	check(marklock_region_open_fd(fd, &options, &region));
	return region;
}

static void append(marklock_region_t *region, struct entry entry)
{
	struct log *log = marklock_region_data(region);
	MARKLOCK_SYNCHRONIZED(&log->lock);
	size_t size = marklock_region_size(region);

	if (sizeof(*log) + (log->count + 1) * sizeof(entry) > size)
		check(marklock_region_resize(region, 2 * size));
	log->entries[log->count++] = entry;
}

static void run_writer(int fd, uint32_t writer)
{
	marklock_region_t *region = open_log(fd);

	for (uint32_t number = 0; number < ENTRIES; number++)
		append(region, (struct entry){ writer, number });
	/* Nothing here has to outlast a reboot. */
	check(marklock_region_close_unsynced(region));
}

/* How many entries come in their writer's order. */
static uint32_t count_in_order(struct log *log)
{
	uint32_t next[WRITERS] = { 0 }, right = 0;
	MARKLOCK_SYNCHRONIZED(&log->lock);

	for (const struct entry *entry = log->entries; entry < log->entries + log->count; entry++)
		right += entry->writer < WRITERS && entry->number == next[entry->writer]++;
	return right;
}

int main(void)
{
	/* With MFD_HUGETLB, the region would have huge pages. */
	int fd = memfd_create("growlog", MFD_CLOEXEC);
	marklock_region_t *region;
	uint32_t right;

	if (fd < 0) {
		perror("growlog: memfd_create");
		return 1;
	}
	for (uint32_t writer = 0; writer < WRITERS; writer++) {
		pid_t pid = fork();

		if (pid < 0)
			perror("growlog: fork");
		if (!pid) {
			run_writer(fd, writer);
			return 0;
		}
	}
	while (wait(NULL) > 0)
		;

	region = open_log(fd);
	close(fd);
	right = count_in_order(marklock_region_data(region));
	printf("%u of %u entries in order; the region grew from %u to %zu bytes\n", right,
	       WRITERS * ENTRIES, FIRST_SIZE, marklock_region_size(region));
	check(marklock_region_close_unsynced(region));
	return right != WRITERS * ENTRIES;
}
