// SPDX-License-Identifier: MIT
/* Counting contended locks for `marklock run --report`, with no lock and no allocator. */
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#ifdef __CHECKER__
#define __unwind_word__ __word__ /* a mode that sparse lacks */
#endif
#include <unwind.h>

#include "preload/preload.h"
#include "preload/report.h"

#define BUCKET_BITS  11
#define FIRST_WINDOW (64U << 10)
#define NR_WINDOWS   11
#define MAX_BLOCKED  256U
#define BATCH	     64U /* mutexes that one system call reads; they take room on the stack */
#define OWN_FRAMES   8	 /* at most, between the program's call and the unwinder */

_Static_assert(FIRST_WINDOW << (NR_WINDOWS - 1) == REPORT_SIZE, "the last window has all the file");

struct report *report;

/*
 * Mappings of the start of the file, each twice as long as the last and made when it is needed.
 * None is ever unmapped, as other threads may have pointers into it.
 */
static char *windows[NR_WINDOWS];
/* This process's entries by hash. */
static u64 buckets[1U << BUCKET_BITS];
/* This process's entries that have unfinished locks, and some that had. NULL ends them. */
static struct report_entry *blocked[MAX_BLOCKED];
static u64 image;
static u32 pid;
static char program[PATH_MAX];

static u64 take(uint64_t *counter, u64 amount)
{
	return __atomic_fetch_add(counter, amount, __ATOMIC_RELAXED);
}

/* The address of @size bytes at @offset in the file. NULL if they cannot be mapped. */
static void *at(u64 offset, u64 size)
{
	char *none = NULL;
	u32 i = 0;
	long result;

	if (offset > REPORT_SIZE - size)
		return NULL;
	while (offset + size > FIRST_WINDOW << i)
		i++;
	for (u32 wider = i; wider < NR_WINDOWS; wider++) {
		char *window = load_relaxed(&windows[wider]);

		if (window)
			return window + offset;
	}
	if (ml_sandbox_tightened())
		return NULL;

	/* An old size of 0 maps the same file again, so the process need keep no descriptor. */
	result = ml_syscall(SYS_mremap, (long)windows[0], 0, FIRST_WINDOW << i, MREMAP_MAYMOVE, 0,
			    0);
	if (result < 0)
		return NULL;
	if (!__atomic_compare_exchange_n(&windows[i], &none, (char *)result, false,
					 __ATOMIC_RELAXED, __ATOMIC_RELAXED))
		ml_syscall(SYS_munmap, result, FIRST_WINDOW << i, 0, 0, 0, 0);
	return load_relaxed(&windows[i]) + offset;
}

/* Take @size zeroed bytes at the end of the file, and set @offset. NULL if there is no room. */
static void *append(size_t size, u64 *offset)
{
	*offset = sizeof(*report) + take(&report->used, (size + 7) & ~(size_t)7);
	return at(*offset, size);
}

/* Put the complete item at @offset at the head of @list. @link is its own link. */
static void push(void *list, uint64_t *link, u64 offset)
{
	/* The compare-and-swap pairs with the acquire of whoever walks the list. */
	do
		*link = load_relaxed((u64 *)list);
	while (!cas64(list, *link, offset));
}

static struct report *map_first_window(const char *path)
{
	long fd = ml_syscall(SYS_openat, AT_FDCWD, (long)path,
			     O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK, 0, 0, 0);
	long window = -1;

	if (fd < 0)
		return NULL;
	if (ml_syscall(SYS_lseek, fd, 0, SEEK_END, 0, 0, 0) == REPORT_SIZE)
		window = ml_syscall(SYS_mmap, 0, FIRST_WINDOW, PROT_READ | PROT_WRITE, MAP_SHARED,
				    fd, 0);
	ml_syscall(SYS_close, fd, 0, 0, 0, 0, 0);
	if (window < 0)
		return NULL;
	if (((struct report *)window)->magic == REPORT_MAGIC)
		return (struct report *)window;
	ml_syscall(SYS_munmap, window, FIRST_WINDOW, 0, 0, 0, 0);
	return NULL;
}

/* Begin to count, if the environment names a report. After `marklock run` has ended, there is none. */
void report_start(void)
{
	const char *path = secure_getenv(REPORT_VARIABLE);

	report = path ? map_first_window(path) : NULL;
	if (!report)
		return;
	windows[0] = (char *)report;
	ml_syscall(SYS_readlinkat, AT_FDCWD, (long)"/proc/self/exe", (long)program,
		   sizeof(program) - 1, 0, 0);
	report_forked();
}

/* Map the whole file now, if there is room, since a seccomp filter is coming that may forbid it. */
void report_map_all(void)
{
	if (report)
		at(REPORT_SIZE - 1, 1);
}

/* Count the process as a new one. The caller is its only thread. */
void report_forked(void)
{
	if (!report)
		return;
	image = take(&report->nr_images, 1);
	pid = caller_tid();
	memset(blocked, 0, sizeof(blocked));
}

/* The offset of the object with @path, which is added if it is new. 0 if there is no room. */
static u64 object_of(const char *path)
{
	size_t length = strnlen(path, PATH_MAX - 1);
	size_t size = sizeof(struct report_object) + length + 1;
	struct report_object *object;
	u64 offset;

	/* Pairs with push(). */
	for (offset = load_acquire(&report->newest_object); offset; offset = object->older) {
		object = at(offset, size);
		if (!object)
			break;
		if (!memcmp(object->path, path, length + 1))
			return offset;
	}
	object = append(size, &offset);
	if (!object)
		return 0;
	memcpy(object->path, path, length);
	push(&report->newest_object, &object->older, offset);
	return offset;
}

static struct report_place place_of(const void *address)
{
	struct report_place place = { .address = (uintptr_t)address };
	struct dl_find_object found;
	const char *path;

	if (!address || _dl_find_object((void *)address, &found))
		return place;
	path = *found.dlfo_link_map->l_name ? found.dlfo_link_map->l_name : program;
	place.object = *path ? object_of(path) : 0;
	if (place.object)
		place.address -= found.dlfo_link_map->l_addr;
	return place;
}

/* The return addresses from the program's call outwards. The first is known beforehand. */
struct stack {
	const void *frames[REPORT_FRAMES];
	unsigned int depth;
	unsigned int skipped;
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *arg)
{
	const void *address = (const void *)_Unwind_GetIP(context);
	struct stack *stack = arg;

	if (!stack->depth && address != stack->frames[0])
		return ++stack->skipped > OWN_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
	stack->frames[stack->depth++] = address;
	return stack->depth == REPORT_FRAMES ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static struct report_entry *entry_add(const struct mutex *mutex, const struct stack *stack,
				      u64 hash)
{
	u64 offset;
	struct report_entry *entry = append(sizeof(*entry), &offset);

	if (!entry)
		return NULL;
	entry->image = image;
	entry->address = (uintptr_t)mutex;
	entry->hash = hash;
	entry->pid = (int32_t)pid;
	memcpy(entry->command, program_invocation_short_name,
	       strnlen(program_invocation_short_name, sizeof(entry->command) - 1));
	entry->mutex = place_of(mutex);
	for (int i = 0; i < REPORT_FRAMES; i++)
		entry->frames[i] = place_of(stack->frames[i]);

	push(&buckets[ml_hash(hash, BUCKET_BITS)], &entry->same_bucket, offset);
	push(&report->newest_entry, &entry->older, offset);
	return entry;
}

static struct report_entry *entry_of(const struct mutex *mutex, const struct stack *stack)
{
	u64 hash = image << 48 ^ (uintptr_t)mutex;
	struct report_entry *entry;

	for (int i = 0; i < REPORT_FRAMES; i++)
		hash = (hash ^ hash >> 29) * 0xff51afd7ed558ccdULL + (uintptr_t)stack->frames[i];

	/* Pairs with push(). */
	for (u64 offset = load_acquire(&buckets[ml_hash(hash, BUCKET_BITS)]); offset;
	     offset = entry->same_bucket) {
		entry = at(offset, sizeof(*entry));
		if (!entry)
			break;
		if (entry->hash == hash && entry->image == image &&
		    entry->address == (uintptr_t)mutex)
			return entry;
	}
	return entry_add(mutex, stack, hash);
}

/* Put @entry among the blocked ones, unless it is there or there is no room. */
static void list_as_blocked(struct report_entry *entry)
{
	for (u32 i = 0; i < MAX_BLOCKED; i++) {
		/* Pairs with the exchange below, which follows the entry's making. */
		struct report_entry *old = load_acquire(&blocked[i]);

		if (old == entry)
			return;
		if ((old && load_relaxed(&old->unfinished)) ||
		    !__atomic_compare_exchange_n(&blocked[i], &old, entry, false, __ATOMIC_SEQ_CST,
						 __ATOMIC_RELAXED))
			continue;
		/* Another thread may have blocked on the old one meanwhile, and found it listed. */
		if (!old || !__atomic_load_n(&old->unfinished, __ATOMIC_SEQ_CST))
			return;
		entry = old;
	}
}

/*
 * Note the holders of the mutexes of @count entries, up to BATCH. Another thread's mutex may be
 * freed at any moment, so the kernel reads them. It stops at the first that it cannot read.
 */
static void peek_holders(struct report_entry **entries, u32 count)
{
	struct iovec from[BATCH];
	u32 owners[BATCH];

	if (!count || !ml_may_call(ML_CALL_PROCESS_VM_READV))
		return;
	for (u32 i = 0; i < count; i++)
		from[i] = (struct iovec){ &((struct mutex *)(uintptr_t)entries[i]->address)->owner,
					  sizeof(*owners) };

	for (u32 i = 0; i < count; i++) {
		struct iovec to = { &owners[i], (count - i) * sizeof(*owners) };
		long left = ml_syscall(SYS_process_vm_readv, caller_tid(), (long)&to, 1,
				       (long)&from[i], count - i, 0);

		if (left < 0 && left != -EFAULT)
			return;
		for (; i < count && left >= (long)sizeof(*owners); left -= sizeof(*owners), i++)
			store_relaxed(&entries[i]->holder, owners[i]);
	}
}

/*
 * A mutex can change hands while a thread is blocked on it. So each thread that blocks reads all the
 * holders again, and the one that closes a cycle leaves them right.
 */
static void note_holders(const struct mutex *own)
{
	struct report_entry *entry, *others[BATCH];
	u32 count = 0;

	/* Pairs with the exchange in list_as_blocked(). */
	for (u32 i = 0; i < MAX_BLOCKED && (entry = load_acquire(&blocked[i])); i++) {
		if (entry->address == (uintptr_t)own)
			store_relaxed(&entry->holder, mutex_owner(own));
		else if (load_relaxed(&entry->unfinished))
			others[count++] = entry;
		if (count == BATCH) {
			peek_holders(others, count);
			count = 0;
		}
	}
	peek_holders(others, count);
}

/*
 * Count a lock of @mutex, called from @site, that has to wait. It is counted first, as it may never
 * get the mutex. Returns what report_end() needs, which may be NULL.
 */
struct report_entry *report_begin(const struct mutex *mutex, const void *site)
{
	struct stack stack = { .frames = { site } };
	struct report_entry *entry;

	if (!report)
		return NULL;

	ML_SAVE_ERRNO_NO_CANCEL;

	_Unwind_Backtrace(add_frame, &stack);
	entry = entry_of(mutex, &stack);
	if (!entry) {
		take(&report->dropped, 1);
		return NULL;
	}
	take(&entry->unfinished, 1);
	take(&entry->count, 1);
	store_relaxed(&entry->blocked, caller_tid());
	store_relaxed(&entry->holder, mutex_owner(mutex));
	full_fence(); /* pairs with the exchange in list_as_blocked() */
	list_as_blocked(entry);
	note_holders(mutex);
	return entry;
}

/* The lock has returned, after @ns nanoseconds. */
void report_end(struct report_entry *entry, u64 ns)
{
	u64 longest;

	if (!entry)
		return;
	cas32(&entry->blocked, caller_tid(), 0);
	__atomic_fetch_sub(&entry->unfinished, 1, __ATOMIC_RELAXED);
	take(&entry->total_ns, ns);
	do
		longest = load_relaxed(&entry->longest_ns);
	while (ns > longest && !cas64(&entry->longest_ns, longest, ns));
}
