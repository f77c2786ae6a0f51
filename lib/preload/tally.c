// SPDX-License-Identifier: MIT
/* Counting contended locks for `marklock run --report`, with no lock and no allocation. */
#include <dlfcn.h>
#include <execinfo.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "preload/preload.h"

#define INDEX_BITS 19
#define OWN_FRAMES 8 /* at most, between the program's call and backtrace() */

struct tally *tally;

static u64 image;
static char program[PATH_MAX];
/* This process's entries by hash, each as its number plus one. It is never more than half full. */
static u32 *by_hash;

static u64 take_number(uint64_t *count)
{
	return __atomic_fetch_add(count, 1, __ATOMIC_RELAXED);
}

static struct tally *map_tally(const char *path)
{
	int fd = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct tally *mapped = MAP_FAILED;
	struct stat status;

	if (fd < 0)
		return NULL;
	if (!fstat(fd, &status) && status.st_size == sizeof(*mapped))
		mapped = mmap(NULL, sizeof(*mapped), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	close(fd);
	if (mapped == MAP_FAILED)
		return NULL;
	if (mapped->magic == TALLY_MAGIC)
		return mapped;
	munmap(mapped, sizeof(*mapped));
	return NULL;
}

/* A program that starts after `marklock run` has ended finds no file, and counts nothing. */
__attribute__((constructor)) static void tally_start(void)
{
	const char *path = secure_getenv(TALLY_VARIABLE);
	struct tally *mapped;
	void *frame;
	ML_SAVE_ERRNO_NO_CANCEL;

	mapped = path ? map_tally(path) : NULL;
	if (!mapped)
		return;
	by_hash = mmap(NULL, sizeof(*by_hash) << INDEX_BITS, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (by_hash == MAP_FAILED)
		return;
	if (readlink("/proc/self/exe", program, sizeof(program) - 1) < 0)
		*program = '\0';
	/* The first call loads the unwinder, which allocates. */
	backtrace(&frame, 1);
	image = take_number(&mapped->nr_images);
	store_release(&tally, mapped);
}

void tally_forked(void)
{
	if (tally)
		image = take_number(&tally->nr_images);
}

static u64 object_number(const char *path)
{
	u64 known = min_u64(load_relaxed(&tally->nr_objects), TALLY_OBJECTS);
	u64 number;

	/* An entry that is still being written has an empty path. */
	for (number = 0; number < known; number++) {
		if (load_acquire(&tally->objects[number][0]) &&
		    !strncmp(tally->objects[number], path, PATH_MAX))
			return number + 1;
	}
	number = take_number(&tally->nr_objects);
	if (number >= TALLY_OBJECTS)
		return 0;
	memcpy(tally->objects[number] + 1, path + 1, strnlen(path + 1, PATH_MAX - 2));
	/* Pairs with the acquire above. */
	store_release(&tally->objects[number][0], *path);
	return number + 1;
}

static struct tally_place place_of(const void *address)
{
	struct tally_place place = { .address = (uintptr_t)address };
	struct dl_find_object found;
	const char *path;

	if (!address || _dl_find_object((void *)address, &found))
		return place;
	path = *found.dlfo_link_map->l_name ? found.dlfo_link_map->l_name : program;
	place.object = *path ? object_number(path) : 0;
	if (place.object)
		place.address -= found.dlfo_link_map->l_addr;
	return place;
}

/* The unwinder may itself lock a mutex, and then gets no stack. */
static void read_stack(const void *frames[TALLY_FRAMES], const void *site)
{
	static ML_TLS bool unwinding;
	void *stack[OWN_FRAMES + TALLY_FRAMES];
	int depth = 0, first = 0;

	if (!unwinding) {
		unwinding = true;
		depth = backtrace(stack, ARRAY_SIZE(stack));
		unwinding = false;
	}
	while (first < depth && stack[first] != site)
		first++;

	frames[0] = site;
	for (int i = 1; i < TALLY_FRAMES; i++)
		frames[i] = first + i < depth ? stack[first + i] : NULL;
}

/* Returns its number plus one, or 0 if the table is full. */
static u32 entry_add(const struct mutex *mutex, const void *const *frames, u64 hash)
{
	u64 number = take_number(&tally->nr_entries);
	struct tally_entry *entry;

	if (number >= TALLY_ENTRIES)
		return 0;
	entry = &tally->entries[number];
	entry->image = image;
	entry->address = (uintptr_t)mutex;
	entry->hash = hash;
	entry->pid = getpid();
	memcpy(entry->command, program_invocation_short_name,
	       strnlen(program_invocation_short_name, sizeof(entry->command) - 1));
	entry->mutex = place_of(mutex);
	for (int i = 0; i < TALLY_FRAMES; i++)
		entry->frames[i] = place_of(frames[i]);
	return (u32)number + 1;
}

static struct tally_entry *entry_find(const struct mutex *mutex, const void *const *frames)
{
	u64 hash = image << 48 ^ (uintptr_t)mutex;

	for (int i = 0; i < TALLY_FRAMES; i++)
		hash = (hash ^ hash >> 29) * 0xff51afd7ed558ccdULL + (uintptr_t)frames[i];

	for (u32 i = ml_hash(hash, INDEX_BITS);; i = (i + 1) % (1U << INDEX_BITS)) {
		/* Pairs with the compare-and-swap below. */
		u32 number = load_acquire(&by_hash[i]);
		struct tally_entry *entry;

		if (!number) {
			number = entry_add(mutex, frames, hash);
			if (!number)
				return NULL;
			cas32(&by_hash[i], 0, number);
		}
		entry = &tally->entries[number - 1];
		if (entry->hash == hash && entry->image == image &&
		    entry->address == (uintptr_t)mutex)
			return entry;
	}
}

/* Count a lock that has to wait. It is counted first, as it may never get the mutex. */
struct tally_entry *tally_begin(const struct mutex *mutex, const void *site)
{
	const void *frames[TALLY_FRAMES];
	struct tally_entry *entry;

	/* Pairs with the release in tally_start(). */
	if (!load_acquire(&tally))
		return NULL;

	ML_SAVE_ERRNO_NO_CANCEL;

	read_stack(frames, site);
	entry = entry_find(mutex, frames);
	if (!entry) {
		take_number(&tally->dropped);
		return NULL;
	}
	take_number(&entry->unfinished);
	/* After the rest of the entry, for a reader that does not wait for this process to end. */
	__atomic_fetch_add(&entry->count, 1, __ATOMIC_RELEASE);
	return entry;
}

void tally_end(struct tally_entry *entry, u64 ns)
{
	u64 longest;

	if (!entry)
		return;
	__atomic_fetch_sub(&entry->unfinished, 1, __ATOMIC_RELAXED);
	__atomic_fetch_add(&entry->total_ns, ns, __ATOMIC_RELAXED);
	do
		longest = load_relaxed(&entry->longest_ns);
	while (ns > longest && !cas64(&entry->longest_ns, longest, ns));
}
