/* SPDX-License-Identifier: GPL-2.0 */
/* A recording, as read from a .scn file. selftests/hotspot/scenarios/README.md gives the format. */
#ifndef REPLAY_RECORDING_H
#define REPLAY_RECORDING_H

#include <marklock.h>

enum verb {
	STEP_THREAD,
	STEP_END,
	STEP_CLASS,
	STEP_NEW,
	STEP_CLASSOBJ,
	STEP_ENTER,
	STEP_EXIT,
	STEP_TOUCH,
	STEP_HASH,
	STEP_WAIT,
	STEP_TIMEDWAIT,
	STEP_WAITEXIT,
	STEP_NOTIFY,
	STEP_NOTIFYALL,
	STEP_INTERRUPT,
	STEP_STATUS,
	STEP_SLEEP,
	STEP_DEFLATE,
	STEP_GC,
	STEP_EXPECT,
};

struct step {
	enum verb verb;
	size_t line;
	char *text;	/* the words before the arrow */
	char *expected; /* the words after it, or NULL */
	size_t thread;	/* index into threads */
	size_t class;	/* index into classes */
	uint32_t first; /* objects, by the numbers in their names */
	uint32_t last;
	uint32_t ms;
};

struct names {
	char **name;
	size_t count;
};

/* Objects that one line named: a run of the heap, or the lock of a class. */
struct batch {
	uint32_t first;
	uint32_t last;
	bool class_lock;
	size_t index; /* into the heap, or into classes */
};

struct recording {
	/* Options, as text for marklock_set(), or NULL. */
	char *bias;
	char *startup_delay;
	char *decay;
	char *quirk;

	struct step *steps;
	size_t nr_steps;
	struct names threads;
	struct names classes;
	size_t heap_size; /* in objects */
	void *batches;	  /* a tree, for tfind() */
};

/* Ends the process with fail() if the file is malformed. */
void recording_read(const char *path, struct recording *recording);
/* NULL if there is no such object. */
const struct batch *recording_batch(const struct recording *recording, uint32_t object);

/* Likewise at the first step that differs. */
void recording_play(const struct recording *to_play, bool in_region);

#endif /* REPLAY_RECORDING_H */
