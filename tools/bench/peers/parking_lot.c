// SPDX-License-Identifier: MIT
/* parking_lot. Only Rust can inline its fast path, so its loops are in parking_lot/lib.rs. */
#include "peer.h"

extern const struct loops parking_lot_loops;
extern const struct reader_loops parking_lot_readers;
void parking_lot_init(void *object);
void parking_lot_timed_pairs(void *object, uint64_t rounds);

static void init(void *object, enum need need)
{
	(void)need;
	parking_lot_init(object);
}

const struct peer peer_parking_lot = {
	.meets = NEED_PLAIN | NEED_CLASS | NEED_DEADLINE | NEED_READERS,
	.loops = &parking_lot_loops,
	.readers = &parking_lot_readers,
	.init = init,
	.timed_pairs = parking_lot_timed_pairs,
};
