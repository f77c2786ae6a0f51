// SPDX-License-Identifier: MIT
/* Hashing text, and the state of the C library. */
#include <pthread.h>

#include "base/base.h"

/* FNV-1a, which is part of the region format. */
u32 ml_hash_bytes(const void *bytes, size_t size)
{
	const unsigned char *byte = bytes;
	u32 hash = 0x811c9dc5;

	while (size--)
		hash = (hash ^ *byte++) * 0x01000193;
	return hash;
}

struct ml_saved ml_save(void)
{
	struct ml_saved saved = { .saved_errno = errno };

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &saved.cancel_state);
	return saved;
}

void ml_restore(const struct ml_saved *saved)
{
	pthread_setcancelstate(saved->cancel_state, NULL);
	errno = saved->saved_errno;
}
