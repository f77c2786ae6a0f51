// SPDX-License-Identifier: GPL-2.0
/*
 * Locks change hands in user space, so the stall watch and readers of /proc look there, at addresses
 * that a thread gave for the purpose. What they find is only displayed, or causes a wake-up. They take
 * no page fault, since the owner of the memory could make one last for ever: what is not in memory is
 * unknown.
 */
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/sched/task.h>
#include <linux/slab.h>
#include <linux/string.h>

#include <marklock/domain.h>

#include "snapshot.h"

/* Copy @member, which the caller keeps from leaving, to @thread. Call ml_peek_unpin() later. */
void ml_peek_pin(struct ml_thread_snapshot *thread, struct ml_member *member)
{
	struct ml_queue *monitor;

	mmgrab(member->mm);
	thread->mm = member->mm;
	thread->task = get_task_struct(member->task);
	thread->id = member->id;
	thread->base = member->base;
	thread->slot = member->slot;
	thread->data_offset = member->data_offset;

	spin_lock(&member->lock);
	monitor = member->monitor;
	thread->blocking = member->blocking;
	thread->blocked = monitor && ml_member_parked(member);
	if (monitor)
		thread->totals = (struct ml_totals){
			.parks = atomic64_read(&monitor->parks),
			.waits = atomic64_read(&monitor->waits),
			.wakes = atomic64_read(&monitor->wakes),
			.blocked_ns = atomic64_read(&monitor->blocked_ns),
		};
	spin_unlock(&member->lock);
}

void ml_peek_unpin(struct ml_thread_snapshot *thread)
{
	put_task_struct(thread->task);
	mmdrop(thread->mm);
}

/*
 * Returns the resident page at @address with a reference, or NULL. It looks in the mm that attached:
 * the task's present one could be that of a setuid program.
 */
static struct page *page_at(const struct ml_thread_snapshot *thread, unsigned long address)
{
	struct mm_struct *mm = thread->mm;
	struct page *page = NULL;

	if (!mmget_not_zero(mm))
		return NULL;
	if (thread->impatient ? mmap_read_trylock(mm) : !mmap_read_lock_killable(mm)) {
		if (get_user_pages_remote(mm, address, 1, FOLL_NOFAULT, &page, NULL) != 1)
			page = NULL;
		mmap_read_unlock(mm);
	}
	mmput(mm);
	return page;
}

/* Copy whole __u32s, in order, from within one page of @thread's. Returns false if it cannot. */
static bool peek(const struct ml_thread_snapshot *thread, u64 address, void *to, size_t size)
{
	struct page *page;
	u32 *from;
	size_t i;

	if (!address || address != (unsigned long)address || !IS_ALIGNED(address, sizeof(u32)) ||
	    offset_in_page(address) + size > PAGE_SIZE)
		return false;
	page = page_at(thread, address);
	if (!page)
		return false;

	from = kmap_local_page(page) + offset_in_page(address);
	/* Keeps peeks in order, for deadlock.c. Pairs with the library's atomics. */
	for (i = 0; i < size / sizeof(u32); i++)
		((u32 *)to)[i] = smp_load_acquire(&from[i]);
	kunmap_local(from);
	put_page(page);
	return true;
}

bool ml_peek(const struct ml_thread_snapshot *thread, u64 address, void *to, size_t size)
{
	return peek(thread, address, to, size);
}

#define peek_slot(thread, member, to) \
	((thread)->slot &&            \
	 peek(thread, (thread)->slot + offsetof(struct marklock_slot, member), to, sizeof(*(to))))

/*
 * Whether the thread is still in the enter or wait for which it last parked. It is out of PARK
 * while it lends its priority, handles a signal or is stopped. This updates blocking.waiting.
 */
bool ml_peek_blocked(struct ml_thread_snapshot *thread)
{
	u64 ticket;
	u32 state;

	/* A later enter takes its ticket before it sets its state. */
	if (!thread->blocking.word || !peek_slot(thread, state, &state) ||
	    !(state & (MARKLOCK_STATE_WAITING | MARKLOCK_STATE_ENTERING)) ||
	    !peek_slot(thread, ticket, &ticket) || ticket != thread->blocking.ticket)
		return false;

	thread->blocking.waiting = state & MARKLOCK_STATE_WAITING;
	return true;
}

/* Whether the thread's slot says that it is in the back end's sleep. */
bool ml_peek_asleep(const struct ml_thread_snapshot *thread)
{
	u16 asleep_and_cpu[2];

	return peek_slot(thread, asleep, &asleep_and_cpu) && asleep_and_cpu[0];
}

/* Read the backend_flags of the header of the thread's domain. Returns false if it cannot. */
bool ml_peek_backend_flags(const struct ml_thread_snapshot *thread, u32 *flags)
{
	return peek(thread, thread->base + offsetof(struct marklock_header, backend_flags), flags,
		    sizeof(*flags));
}

/* Whether the thread lends its priority to a holder. */
bool ml_peek_lends(const struct ml_thread_snapshot *thread)
{
	u32 lending;

	return peek_slot(thread, lending, &lending) && lending;
}

/* The highest priority that contenders lend to the thread, or 0. */
u32 ml_peek_inherited(const struct ml_thread_snapshot *thread)
{
	u32 boosts;

	if (!peek_slot(thread, boosts, &boosts) || !(boosts >> MARKLOCK_BOOST_SHIFT))
		return 0;
	return boosts & MARKLOCK_FIELD_MAX(MARKLOCK_BOOST_SHIFT);
}

/* Read the low half of the @word on which the thread is blocked. Returns false if it cannot. */
bool ml_peek_low_half(const struct ml_thread_snapshot *thread, u32 *word)
{
	return peek(thread, thread->blocking.word, word, sizeof(*word));
}

/* The low half of the word on which the thread is blocked, if it is held or shared; otherwise 0. */
u32 ml_peek_word(const struct ml_thread_snapshot *thread)
{
	u32 word;

	if (!ml_peek_low_half(thread, &word))
		return 0;
	if (marklock_word_tag(word) != MARKLOCK_TAG_THIN && !marklock_word_inflated(word))
		return 0;
	return marklock_word_holder(word) || marklock_word_open(word) ? word : 0;
}

/* Whether @holder holds @lock or is closing it, given the result @word of ml_peek_word(). */
enum ml_finding ml_peek_holds(const struct ml_thread_snapshot *holder, u64 lock, u32 word)
{
	u64 start, address, key;

	if (!word || marklock_word_holder(word) != ml_short_id(holder->id))
		return ML_NO;
	if (marklock_word_mode(word) != MARKLOCK_MODE_REVOKED)
		return ML_YES;

	/* The word names the owner of a lost bias, whose record says whether it is a holder. */
	if (!(lock < holder->data_offset ? peek_slot(holder, base, &start) :
					   peek_slot(holder, origin, &start)))
		return ML_UNKNOWN;
	address = start + lock;
	if (!peek_slot(holder, records[marklock_record_index(address)].key, &key))
		return ML_UNKNOWN;
	/* A hold that has spilled ends with a change to the word, so there the word is right. */
	if (marklock_key_place(key) != address)
		return key & MARKLOCK_KEY_SPILLS ? ML_YES : ML_NO;
	return (key & MARKLOCK_KIND_MASK) == MARKLOCK_KIND_BIASED ? ML_YES : ML_NO;
}

/* The short id of the reader for which @writer sleeps, as it closes a word; or 0. */
u32 ml_peek_awaited(const struct ml_thread_snapshot *writer)
{
	u32 reader, state;

	if (!peek_slot(writer, reader, &reader) || !peek_slot(writer, state, &state))
		return 0;
	return state & MARKLOCK_STATE_PARKED ? reader : 0;
}

void ml_peek_records(const struct ml_thread_snapshot *thread, struct ml_records *records)
{
	u64 address = thread->slot + offsetof(struct marklock_slot, records);
	size_t size = sizeof(records->at);
	size_t head = min_t(size_t, size, PAGE_SIZE - offset_in_page(address));

	records->thread = thread;
	records->known = peek_slot(thread, base, &records->base) &&
			 peek_slot(thread, origin, &records->origin) &&
			 peek(thread, address, records->at, head) &&
			 (head == size ||
			  peek(thread, address + head, (u8 *)records->at + head, size - head));
}

/* Whether @records show a reader of @lock, given the result @awaited of ml_peek_awaited(). */
enum ml_finding ml_records_read(const struct ml_records *records, u64 lock, u32 awaited)
{
	const struct ml_thread_snapshot *thread = records->thread;
	const struct marklock_record *home;
	u64 address;

	if (!records->known)
		return thread->slot ? ML_UNKNOWN : ML_NO;

	address = lock + (lock < thread->data_offset ? records->base : records->origin);
	home = &records->at[marklock_record_index(address)];
	if (marklock_key_place(home->key) == address && (home->key & MARKLOCK_KIND_MASK))
		return marklock_kind_reads(home->key & MARKLOCK_KIND_MASK) ? ML_YES : ML_NO;
	if (!(home->key & MARKLOCK_KEY_SPILLS))
		return ML_NO;

	/* The writer has found a record that spilled, and no exit has woken it since. */
	return awaited == ml_short_id(thread->id) ? ML_YES : ML_UNKNOWN;
}

/* Returns a copy of the string at @address for the caller to free, or NULL if it cannot. */
char *ml_peek_text(const struct ml_thread_snapshot *thread, u64 address)
{
	u32 text[(MARKLOCK_CLASS_NAME_MAX + 1) / sizeof(u32)];
	size_t size = min_t(size_t, sizeof(text), PAGE_SIZE - offset_in_page(address));

	if (!peek(thread, address, text, size))
		return NULL;
	return kstrndup((char *)text, size, GFP_KERNEL_ACCOUNT);
}
