// SPDX-License-Identifier: MIT
/* The report of `marklock run --report`, from the file that the preload library has filled. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../../../lib/preload/report.h"
#include "run/run.h"
#include "util/fail.h"
#include "util/symbols.h"
#include "util/text.h"

#define SITES_SHOWN 3

/* One mutex of one process, with its call stacks. */
struct contended {
	struct report_entry sum;
	struct report_entry *sites;
	size_t nr_sites;
};

const struct report *run_report_create(int *descriptor)
{
	int lowest = memfd_create("marklock-report", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	/* Out of the way of the standard descriptors, which may be closed. */
	int fd = fcntl(lowest, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
	struct report *report = MAP_FAILED;
	char path[64];

	close(lowest);
	*descriptor = fd;
	snprintf(path, sizeof(path), "/proc/%d/fd/%d", getpid(), fd);
	if (fd >= 0 && !ftruncate(fd, REPORT_SIZE) &&
	    !fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW) && !access(path, W_OK))
		report = mmap(NULL, REPORT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (report == MAP_FAILED || setenv(REPORT_VARIABLE, path, 1)) {
		remark("cannot make %s for the report: %m", path);
		return NULL;
	}
	report->magic = REPORT_MAGIC;
	return report;
}

static int compare(uint64_t left, uint64_t right)
{
	return (left > right) - (left < right);
}

static int by_mutex(const struct report_entry *left, const struct report_entry *right)
{
	return compare(left->image, right->image) ?: compare(left->address, right->address);
}

static int by_mutex_and_stack(const void *a, const void *b)
{
	const struct report_entry *left = a, *right = b;

	return by_mutex(left, right) ?: compare(left->hash, right->hash);
}

/* The dearest first. A lock that never returned has no time, and comes before any that has. */
static int by_cost(const void *a, const void *b)
{
	const struct report_entry *left = a, *right = b;

	return compare(!!right->unfinished, !!left->unfinished) ?:
		       compare(right->total_ns, left->total_ns);
}

static void add(struct report_entry *sum, const struct report_entry *entry)
{
	sum->count += entry->count;
	sum->total_ns += entry->total_ns;
	if (entry->unfinished && (!sum->unfinished || !sum->holder))
		sum->holder = entry->holder;
	if (entry->unfinished && !sum->blocked)
		sum->blocked = entry->blocked;
	sum->unfinished += entry->unfinished;
	if (entry->longest_ns > sum->longest_ns)
		sum->longest_ns = entry->longest_ns;
}

/* What @link leads to, or NULL unless that is @size aligned bytes in the file. */
static const void *follow(const struct report *report, uint64_t link, size_t size)
{
	if (!link || link % sizeof(link) || link > REPORT_SIZE - size)
		return NULL;
	return (const char *)report + link;
}

/* Processes that the program has left behind may still be counting. */
static struct report_entry *copy_entries(const struct report *report, size_t *count)
{
	/* Pairs with the compare-and-swap that added the entry, and so with what was stored in it. */
	uint64_t link = __atomic_load_n(&report->newest_entry, __ATOMIC_ACQUIRE);
	uint64_t used = __atomic_load_n(&report->used, __ATOMIC_RELAXED);
	size_t most = (used < REPORT_SIZE ? used : REPORT_SIZE) / sizeof(struct report_entry);
	struct report_entry *entries = must(calloc(most + 1, sizeof(*entries)));
	const struct report_entry *entry;

	*count = 0;
	for (; most && (entry = follow(report, link, sizeof(*entry))); most--) {
		entries[*count] = *entry;
		link = entries[*count].older;
		*count += !!entries[*count].count;
	}
	return entries;
}

/* Returns the number of @mutexes, whose sites lie in @entries. */
static size_t group(struct report_entry *entries, size_t count, struct contended *mutexes)
{
	struct contended *mutex = NULL;
	struct report_entry *site = NULL;

	qsort(entries, count, sizeof(*entries), by_mutex_and_stack);
	for (struct report_entry *entry = entries; entry != entries + count; entry++) {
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
static const struct symbol *symbol_of(const struct report *report, struct report_place place)
{
	const struct report_object *object = follow(report, place.object,
						    sizeof(*object) + PATH_MAX);
	char path[PATH_MAX];

	if (!object)
		return NULL;
	snprintf(path, sizeof(path), "%.*s", PATH_MAX - 1, object->path);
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

static void print_cost(const struct report_entry *entry)
{
	fprintf(stderr, "%" PRIu64 " contended, %s blocked, longest %s", entry->count,
		duration_text(entry->total_ns).text, duration_text(entry->longest_ns).text);
	if (entry->unfinished)
		fprintf(stderr, ", %" PRIu64 " still blocked at the end", entry->unfinished);
	fputc('\n', stderr);
}

static void print_site(const struct report *report, const struct report_entry *site)
{
	fputs("    ", stderr);
	print_cost(site);
	for (int i = 0; i < REPORT_FRAMES && site->frames[i].address; i++) {
		/* A return address may belong to the line after the call. */
		struct report_place call = { site->frames[i].address - 1, site->frames[i].object };
		const struct symbol *symbol = symbol_of(report, call);

		if (!symbol)
			fprintf(stderr, "        %#" PRIx64 "\n", call.address);
		for (; symbol; symbol = symbol->caller) {
			fputs("        ", stderr);
			print_symbol(symbol);
			fputc('\n', stderr);
		}
	}
}

static void print_name(const struct report *report, const struct contended *mutex)
{
	const struct symbol *symbol = symbol_of(report, mutex->sum.mutex);

	fprintf(stderr, "mutex %#" PRIx64, mutex->sum.address);
	if (symbol) {
		fputs(" (", stderr);
		print_symbol(symbol);
		fputc(')', stderr);
	}
}

/* The one of the @count sorted @mutexes on which the holder of @held was still blocked, or NULL. */
static const struct contended *wanted_by_holder(const struct contended *held,
						const struct contended *mutexes, size_t count)
{
	for (size_t i = 0; i < count && mutexes[i].sum.unfinished; i++) {
		for (size_t j = 0; j < mutexes[i].nr_sites; j++) {
			const struct report_entry *site = &mutexes[i].sites[j];

			if (site->image == held->sum.image && site->blocked == held->sum.holder)
				return &mutexes[i];
		}
	}
	return NULL;
}

static void print_holder(const struct report *report, const struct contended *mutex,
			 const struct contended *wanted)
{
	fprintf(stderr, "    last seen held by thread %" PRIu32, mutex->sum.holder);
	if (wanted) {
		fputs(", which was still blocked on ", stderr);
		print_name(report, wanted);
	}
	fputc('\n', stderr);
}

static void print_mutex(const struct report *report, struct contended *mutex,
			const struct contended *mutexes, size_t count)
{
	fputc('\n', stderr);
	print_name(report, mutex);
	fputs(" of ", stderr);
	mutex->sum.command[sizeof(mutex->sum.command) - 1] = '\0';
	text_put(stderr, mutex->sum.command);
	fprintf(stderr, "[%d]: ", mutex->sum.pid);
	print_cost(&mutex->sum);
	if (mutex->sum.unfinished && mutex->sum.holder)
		print_holder(report, mutex, wanted_by_holder(mutex, mutexes, count));

	qsort(mutex->sites, mutex->nr_sites, sizeof(*mutex->sites), by_cost);
	for (size_t i = 0; i < mutex->nr_sites && i < SITES_SHOWN; i++)
		print_site(report, &mutex->sites[i]);
	if (mutex->nr_sites > SITES_SHOWN)
		fprintf(stderr, "    and %zu more\n", mutex->nr_sites - SITES_SHOWN);
}

void run_report_print(const struct report *report, uint64_t top)
{
	size_t nr_entries, nr_mutexes;
	struct report_entry *entries = copy_entries(report, &nr_entries);
	struct contended *mutexes = must(calloc(nr_entries + 1, sizeof(*mutexes)));

	nr_mutexes = group(entries, nr_entries, mutexes);
	qsort(mutexes, nr_mutexes, sizeof(*mutexes), by_cost);
	if (top > nr_mutexes)
		top = nr_mutexes;

	if (!report->nr_images)
		remark("no report, as no process ran on the preload library");
	else if (!nr_mutexes)
		remark("no mutex was contended");
	else
		remark("the most contended mutexes, %" PRIu64 " of %zu", top, nr_mutexes);
	if (report->dropped)
		remark("%" PRIu64 " contended locks are left out, for lack of room",
		       report->dropped);
	for (size_t i = 0; i < top; i++)
		print_mutex(report, &mutexes[i], mutexes, nr_mutexes);
	free(mutexes);
	free(entries);
}
