/* SPDX-License-Identifier: MIT */
/* An array that grows without moving its entries, in segments that double in size. */
#ifndef ML_TABLE_H
#define ML_TABLE_H

#include "base/base.h"

#define ML_TABLE_BITS 16

struct ml_table {
	/* By an index's highest bit: where entry 0 would be in that segment, or 0 if it has none. */
	uintptr_t origins[ML_TABLE_BITS];
};

static inline u32 ml_table_segment(u32 index)
{
	return 31 ^ (u32)__builtin_clz(index | 1);
}

static inline uintptr_t ml_table_origin(const struct ml_table *table, u32 index)
{
	/* Pairs with the compare-and-swap in ml_table_grow(). */
	return load_acquire(&table->origins[ml_table_segment(index)]);
}

/* The entry at @index, which must have memory. */
#define ml_table_at(table, type, index) \
	((type *)(ml_table_origin(table, index) + (index) * sizeof(type)))

/* table.c */
void ml_table_place(struct ml_table *table, void *start);
int ml_table_grow(struct ml_table *table, size_t entry_size, u32 first_bits, u32 index);
u32 ml_table_index(const struct ml_table *table, size_t entry_size, u64 address);

#endif /* ML_TABLE_H */
