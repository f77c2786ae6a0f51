// SPDX-License-Identifier: GPL-2.0
/*
 * Locks change hands in user space, so a reader of /proc looks there, at addresses that a thread
 * gave for the purpose. What it finds is only displayed. It takes no page fault, since the owner of
 * the memory could make one last for ever: what is not in memory is unknown.
 */
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <linux/string.h>

#include <marklock/domain.h>

#include "snapshot.h"

/*
 * Returns the resident page at @address with a reference, or NULL. @mm must be the one that
 * attached: the task's present one could be that of a setuid program.
 */
static struct page *page_at(struct mm_struct *mm, unsigned long address)
{
	struct page *page = NULL;

	if (!mmget_not_zero(mm))
		return NULL;
	if (!mmap_read_lock_killable(mm)) {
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
	page = page_at(thread->mm, address);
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

#define peek_slot(thread, member, to) \
	((thread)->slot &&            \
	 peek(thread, (thread)->slot + offsetof(struct marklock_slot, member), to, sizeof(*(to))))

/*
 * Whether the thread is still in the enter or wait for which it last parked. It is out of its
 * queue after a timeout and while it handles a signal or is stopped. This updates blocking.waiting.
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

/* The low half of the word on which the thread is blocked, if that names a holder; otherwise 0. */
u32 ml_peek_word(const struct ml_thread_snapshot *thread)
{
	u32 word;

	if (!peek(thread, thread->blocking.word, &word, sizeof(word)))
		return 0;
	if (marklock_word_tag(word) != MARKLOCK_TAG_THIN &&
	    marklock_word_tag(word) != MARKLOCK_TAG_INFLATED)
		return 0;
	return marklock_word_holder(word) ? word : 0;
}

/* Whether @holder holds @lock, given the result @word of ml_peek_word(). */
bool ml_peek_holds(const struct ml_thread_snapshot *holder, u64 lock, u32 word)
{
	u64 start, address, key;

	if (!word || marklock_word_holder(word) != ml_short_id(holder->id))
		return false;
	if (marklock_word_mode(word) != MARKLOCK_MODE_REVOKED)
		return true;

	/* The word names the owner of a lost bias, whose record says whether it is a holder. */
	if (!(lock < holder->data_offset ? peek_slot(holder, base, &start) :
					   peek_slot(holder, origin, &start)))
		return false;
	address = start + lock;
	if (!peek_slot(holder, records[marklock_record_index(address)].key, &key))
		return false;
	/* A hold that has spilled ends with a change to the word, so there the word is right. */
	if (marklock_key_place(key) != address)
		return key & MARKLOCK_KEY_SPILLS;
	return (key & MARKLOCK_KIND_MASK) == MARKLOCK_KIND_BIASED;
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
