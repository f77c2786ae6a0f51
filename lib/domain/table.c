// SPDX-License-Identifier: MIT
/* Giving a table its memory. */
#include "base/memory.h"
#include "domain/table.h"

/* Make @table the one array at @start. */
void ml_table_place(struct ml_table *table, void *start)
{
	for (u32 i = 0; i < ML_TABLE_BITS; i++)
		table->origins[i] = (uintptr_t)start;
}

/*
 * Give the entry at @index zeroed memory, unless it has some. The first 2^@first_bits entries share
 * one segment, which must exist before a second thread uses the table. Returns 0 or ENOMEM.
 */
int ml_table_grow(struct ml_table *table, size_t entry_size, u32 first_bits, u32 index)
{
	bool first = !(index >> first_bits);
	u32 segment = ml_table_segment(index);
	size_t size = entry_size << (first ? first_bits : segment);
	uintptr_t none = 0;
	void *memory;

	if (ml_table_origin(table, index))
		return 0;
	memory = ml_pages_alloc(size);
	if (!memory)
		return ml_no_memory();

	for (u32 i = 0; first && i < first_bits; i++)
		table->origins[i] = (uintptr_t)memory;
	if (first)
		return 0;

	/* Pairs with the acquire in ml_table_origin(). */
	if (!__atomic_compare_exchange_n(&table->origins[segment], &none, (uintptr_t)memory - size,
					 false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE))
		ml_pages_free(memory, size);
	return 0;
}

/* The index of the entry that has @address, or UINT32_MAX if none has. */
u32 ml_table_index(const struct ml_table *table, size_t entry_size, u64 address)
{
	for (u32 i = 0; i < ML_TABLE_BITS; i++) {
		uintptr_t origin = load_relaxed(&table->origins[i]);
		uintptr_t index;

		if (!origin)
			break;
		index = ((uintptr_t)address - origin) / entry_size;
		if (!(index >> ML_TABLE_BITS) && ml_table_segment((u32)index) == i)
			return (u32)index;
	}
	return UINT32_MAX;
}
