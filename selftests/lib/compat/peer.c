// SPDX-License-Identifier: GPL-2.0
/* One process of selftests/lib/compat.c. It is built once for each ABI. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "support/support.h"
#include "peer.h"

static void count(struct peer_data *data)
{
	__atomic_add_fetch(&data->counters, 1, __ATOMIC_RELAXED);
	AWAIT(__atomic_load_n(&data->counters, __ATOMIC_RELAXED) == 2);

	for (int i = 0; i < PEER_ROUNDS; i++) {
		MARKLOCK_SYNCHRONIZED(&data->lock);
		uint32_t seen = data->count;

		/* Make the other contend, even on one CPU. */
		if (i % 256 == 0)
			sched_yield();
		data->count = seen + 1;
	}
}

static int64_t answer(marklock_region_t *region, enum peer_request request)
{
	struct peer_data *data = marklock_region_data(region);
	struct timespec soon = after_ms(CLOCK_MONOTONIC, 10);
	marklock_thread_t identity;
	uint32_t hash;

	switch (request) {
	case PEER_BITS:
		return sizeof(void *) * CHAR_BIT;
	case PEER_USES_MODULE:
		return !strcmp(marklock_region_backend(region), "module");
	case PEER_IDENTITY:
		return marklock_self(region, &identity) ? 0 : identity;
	case PEER_HASH:
		return marklock_hash(&data->lock, &hash) ? 0 : hash;
	case PEER_ENTER:
		return marklock_enter(&data->lock);
	case PEER_TRY_ENTER:
		return marklock_try_enter(&data->lock);
	case PEER_ENTER_BRIEFLY:
		return marklock_enter_until(&data->lock, &soon);
	case PEER_EXIT:
		return marklock_exit(&data->lock);
	case PEER_CONSISTENT:
		return marklock_consistent(&data->lock);
	case PEER_WAIT:
		return marklock_wait(&data->lock);
	case PEER_WAIT_BRIEFLY:
		return marklock_wait_until(&data->lock, &soon);
	case PEER_NOTIFY:
		return marklock_notify(&data->lock);
	case PEER_COND_WAIT:
		return marklock_cond_wait(&data->cond, &data->lock);
	case PEER_COND_NOTIFY:
		return marklock_cond_notify(&data->cond);
	case PEER_COUNT:
		count(data);
		return 0;
	case PEER_SIZE:
		return (int64_t)marklock_region_size(region);
	case PEER_GROW:
		return marklock_region_resize(region, PEER_MAX_SIZE);
	case PEER_TRY_LAST:
		return marklock_try_enter(&data->lock +
					  marklock_region_size(region) / sizeof(marklock_t) - 1);
	case PEER_CLOSE:
		return marklock_region_close(region);
	}
	abort();
}

int main(int argc, char **argv)
{
	const struct marklock_region_options options = { .size = sizeof(struct peer_data),
							 .max_size = PEER_MAX_SIZE };
	marklock_region_t *region;
	uint8_t request;

	require(argc == 2 && !marklock_region_open_with(argv[1], &options, &region));

	while (read(STDIN_FILENO, &request, 1) == 1) {
		int64_t result = answer(region, request);

		require(write(STDOUT_FILENO, &result, sizeof(result)) == sizeof(result));
		if (request == PEER_CLOSE)
			break;
	}
	return 0;
}
