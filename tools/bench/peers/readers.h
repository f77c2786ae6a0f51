/* SPDX-License-Identifier: MIT */
/*
 * A template, valid as C and as C++, that defines `readers` for one reader-writer lock. The including
 * file first defines struct page { volatile uint64_t left, right; LOCK lock; } and these:
 *
 *	void init_page(void *page, enum need);
 *	void read_begin(struct page *);		void write_begin(struct page *);
 *	void read_end(struct page *);		void write_end(struct page *);
 *
 * parking_lot/lib.rs repeats these loops in Rust: change both together.
 */
#include "peer.h"

static uint64_t page_reads(void *memory, uint64_t rounds)
{
	struct page *page = (struct page *)memory;
	uint64_t torn = 0;

	while (rounds--) {
		read_begin(page);
		torn |= page->left ^ page->right;
		read_end(page);
	}
	return torn;
}

static void page_write(void *memory)
{
	struct page *page = (struct page *)memory;

	write_begin(page);
	page->left++;
	page->right++;
	write_end(page);
}

static const struct reader_loops readers = {
	.page_size = sizeof(struct page),
	.init = init_page,
	.reads = page_reads,
	.write = page_write,
};
