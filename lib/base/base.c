// SPDX-License-Identifier: MIT
/* Error messages, and the state of the C library. */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/base.h"

static ML_TLS char last_error[256];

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

void ml_explain(const char *format, ...)
{
	int saved_errno = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(last_error, sizeof(last_error), format, args);
	va_end(args);

	/* The message quotes paths and values, and will reach a terminal. */
	for (char *c = last_error; *c; c++) {
		if ((unsigned char)*c < ' ' || *c == 0x7f)
			*c = '?';
	}
	errno = saved_errno;
}

const char *marklock_error(void)
{
	return last_error;
}

/* Only for failures after which two threads could hold one lock, or one sleep for ever. */
void ml_die(const char *what, int err)
{
	fprintf(stderr, "marklock: %s: %s\n", what, strerror(err));
	abort();
}

void marklock_scope_abort(const char *file, int line)
{
	fprintf(stderr, "%s:%d: MARKLOCK_SYNCHRONIZED: %s\n", file, line, last_error);
	abort();
}
