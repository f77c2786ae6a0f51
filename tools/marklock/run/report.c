// SPDX-License-Identifier: MIT
/* The report of `marklock run --report`, from the tally that the preload library has filled. */
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../lib/preload/tally.h"
#include "run/run.h"
#include "util/fail.h"
#include "util/symbols.h"
#include "util/text.h"

#define SITES_SHOWN 3

/* One mutex of one process, with its call stacks. */
struct contended {
	struct tally_entry sum;
	struct tally_entry *sites;
	size_t nr_sites;
};

const struct tally *run_tally_create(int *descriptor)
{
	int lowest = memfd_create("marklock-report", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* Out of the way of the standard descriptors, which may be closed. */
	int fd = fcntl(lowest, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	struct tally *tally = MAP_FAILED;
	char path[64];

	close(lowest);
	*descriptor = fd;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	if (fd >= 0 && !ftruncate(fd, sizeof(*tally)) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) && !access(path, W_OK))
		tally = mmap(NULL, sizeof(*tally), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (tally == MAP_FAILED || setenv(TALLY_VARIABLE, path, 1)) {
		remark("cannot make %s for the report: %m", path);
		return NULL;
	}
	tally->magic = TALLY_MAGIC;
	return tally;
}

static int compare(uint64_t left, uint64_t right)
{
	return (left > right) - (left < right);
}

static int by_mutex(const struct tally_entry *left, const struct tally_entry *right)
{
	return compare(left->image, right->image) ?: compare(left->address, right->address);
}

static int by_mutex_and_stack(const void *a, const void *b)
{
	const struct tally_entry *left = a, *right = b;

	return by_mutex(left, right) ?: compare(left->hash, right->hash);
}

/* The dearest first. A lock that never returned has no time, and comes before any that has. */
static int by_cost(const void *a, const void *b)
{
	const struct tally_entry *left = a, *right = b;

	return compare(!!right->unfinished, !!left->unfinished) ?:
		       compare(right->total_ns, left->total_ns);
}

static void add(struct tally_entry *sum, const struct tally_entry *entry)
{
	sum->count += entry->count;
	sum->total_ns += entry->total_ns;
	sum->unfinished += entry->unfinished;
	if (entry->longest_ns > sum->longest_ns)
		sum->longest_ns = entry->longest_ns;
}

/* Processes that the program has left behind may still be counting. */
static struct tally_entry *copy_entries(const struct tally *tally, size_t *count)
{
	uint64_t used = __atomic_load_n(&tally->nr_entries, __ATOMIC_RELAXED);
	struct tally_entry *entries;

	if (used > TALLY_ENTRIES)
		used = TALLY_ENTRIES;
	entries = must(calloc(used + 1, sizeof(*entries)));
	*count = 0;
	for (size_t i = 0; i < used; i++) {
		/* Pairs with the release in tally_begin(). */
		if (__atomic_load_n(&tally->entries[i].count, __ATOMIC_ACQUIRE))
			entries[(*count)++] = tally->entries[i];
	}
	return entries;
}

/* Returns the number of @mutexes, whose sites lie in @entries. */
static size_t group(struct tally_entry *entries, size_t count, struct contended *mutexes)
{
	struct contended *mutex = NULL;
	struct tally_entry *site = NULL;

	qsort(entries, count, sizeof(*entries), by_mutex_and_stack);
	for (struct tally_entry *entry = entries; entry != entries + count; entry++) {
		if (!mutex || by_mutex(&mutex->sum, entry)) {
			mutex = mutex ? mutex + 1 : mutexes;
			site = entry;
			*mutex = (struct contended){ *entry, site, 1 };
			continue;
		}
		add(&mutex->sum, entry);
		if (site->hash == entry->hash) {
			add(site, entry);
		} else {
			*++site = *entry;
			mutex->nr_sites++;
		}
	}
	return mutex ? (size_t)(mutex - mutexes) + 1 : 0;
}

/* NULL for an address that is in no file. */
static const struct symbol *symbol_of(const struct tally *tally, struct tally_place place)
{
	char path[PATH_MAX];

	if (!place.object || place.object > TALLY_OBJECTS)
		return NULL;
	snprintf(path, sizeof(path), "%.*s", PATH_MAX - 1, tally->objects[place.object - 1]);
	return symbol_at(path, place.address);
}

static void print_symbol(const struct symbol *symbol)
{
	struct symbol_text room;

	text_put(stderr, symbol_text(symbol, &room));
	if (symbol->source) {
		fputs(" at ", stderr);
		text_put(stderr, symbol->source);
		fprintf(stderr, ":%d", symbol->line);
	}
}

static void print_cost(const struct tally_entry *entry)
{
	fprintf(stderr, "%" PRIu64 " contended, %s blocked, longest %s", entry->count,
		duration_text(entry->total_ns).text, duration_text(entry->longest_ns).text);
	if (entry->unfinished)
		fprintf(stderr, ", %" PRIu64 " still blocked at the end", entry->unfinished);
	fputc('\n', stderr);
}

static void print_site(const struct tally *tally, const struct tally_entry *site)
{
	fputs("    ", stderr);
	print_cost(site);
	for (int i = 0; i < TALLY_FRAMES && site->frames[i].address; i++) {
		/* A return address may belong to the line after the call. */
		struct tally_place call = { site->frames[i].address - 1, site->frames[i].object };
		const struct symbol *symbol = symbol_of(tally, call);

		if (!symbol)
			fprintf(stderr, "        %#" PRIx64 "\n", call.address);
		for (; symbol; symbol = symbol->caller) {
			fputs("        ", stderr);
			print_symbol(symbol);
			fputc('\n', stderr);
		}
	}
}

static void print_mutex(const struct tally *tally, struct contended *mutex)
{
	const struct symbol *symbol = symbol_of(tally, mutex->sum.mutex);

	fprintf(stderr, "\nmutex %#" PRIx64, mutex->sum.address);
	if (symbol) {
		fputs(" (", stderr);
		print_symbol(symbol);
		fputc(')', stderr);
	}
	fputs(" of ", stderr);
	mutex->sum.command[sizeof(mutex->sum.command) - 1] = '\0';
	text_put(stderr, mutex->sum.command);
	fprintf(stderr, "[%d]: ", mutex->sum.pid);
	print_cost(&mutex->sum);

	qsort(mutex->sites, mutex->nr_sites, sizeof(*mutex->sites), by_cost);
	for (size_t i = 0; i < mutex->nr_sites && i < SITES_SHOWN; i++)
		print_site(tally, &mutex->sites[i]);
	if (mutex->nr_sites > SITES_SHOWN)
		fprintf(stderr, "    and %zu more\n", mutex->nr_sites - SITES_SHOWN);
}

void run_tally_print(const struct tally *tally, uint64_t top)
{
	size_t nr_entries, nr_mutexes;
	struct tally_entry *entries = copy_entries(tally, &nr_entries);
	struct contended *mutexes = must(calloc(nr_entries + 1, sizeof(*mutexes)));

	nr_mutexes = group(entries, nr_entries, mutexes);
	qsort(mutexes, nr_mutexes, sizeof(*mutexes), by_cost);
	if (top > nr_mutexes)
		top = nr_mutexes;

	if (!tally->nr_images)
		remark("no report, as no process loaded the preload library");
	else if (!nr_mutexes)
		remark("no mutex was contended");
	else
		remark("the most contended mutexes, %" PRIu64 " of %zu", top, nr_mutexes);
	if (tally->dropped)
		remark("%" PRIu64
		       " contended locks are left out, as the table of %u call stacks was full",
		       tally->dropped, TALLY_ENTRIES);
	for (size_t i = 0; i < top; i++)
		print_mutex(tally, &mutexes[i]);
	free(mutexes);
	free(entries);
}
