// SPDX-License-Identifier: MIT
/*
 * Error messages. A thread's last one is not in a thread-local variable: each copy of the library
 * in a plugin would take that much of the small room that the dynamic linker keeps for those.
 */
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

#define MESSAGE_SIZE 512U

static const char no_room[] = "there is no memory, not even for this call's message";

static pthread_key_t message_key;
static bool has_key;

static void message_free(void *message)
{
	if (message != no_room)
		ml_pages_free(message, MESSAGE_SIZE);
}

static void make_key(void)
{
	has_key = !pthread_key_create(&message_key, message_free);
}

static bool key_ready(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, make_key);
	return has_key;
}

/* Every use of the library links this file. An early key is one that glibc sets without malloc(). */
__attribute__((constructor(101))) static void start_early(void)
{
	key_ready();
	ml_stay_loaded();
}

/* The caller's buffer, or NULL. */
static char *own_message(void)
{
	char *message;

	if (!key_ready())
		return NULL;
	message = pthread_getspecific(message_key);
	if (message && message != no_room)
		return message;

	message = ml_pages_alloc(MESSAGE_SIZE);
	if (pthread_setspecific(message_key, message ?: no_room) && message) {
		message_free(message);
		return NULL;
	}
	return message;
}

/* A message quotes paths and values, and will reach a terminal. */
static void escape(char *message, const char *text)
{
	const char *last = message + MESSAGE_SIZE - sizeof("\\ooo");

	for (const unsigned char *c = (const unsigned char *)text; *c && message <= last; c++) {
		if (*c < ' ' || *c == 0x7f)
			message += sprintf(message, "\\%03o", *c);
		else
			*message++ = (char)*c;
	}
	*message = '\0';
}

/* Set the text that marklock_error() gives the caller. */
void ml_explain(const char *format, ...)
{
	char text[MESSAGE_SIZE], *message;
	va_list args;
	ML_SAVE_ERRNO_NO_CANCEL;

	message = own_message();
	if (!message)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	escape(message, text);
}

const char *marklock_error(void)
{
	if (!key_ready())
		return "the process has no thread-specific key left";
	return pthread_getspecific(message_key) ?: "";
}

/* Only for failures after which two threads could hold one lock, or one sleep for ever. */
void ml_die(const char *what, int err)
{
	fprintf(stderr, "marklock: %s: %s\n", what, strerror(err));
	abort();
}

void marklock_scope_abort(const char *file, int line)
{
	fprintf(stderr, "%s:%d: MARKLOCK_SYNCHRONIZED: %s\n", file, line, marklock_error());
	abort();
}
