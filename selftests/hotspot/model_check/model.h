/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A model of HotSpot's rules. It does at once what the library may put off, and lets any contender
 * succeed a holder.
 */
#ifndef SELFTESTS_MODEL_H
#define SELFTESTS_MODEL_H

#include "support/actor.h"
#include "support/support.h"

#define THREADS 4
#define CLASSES 2
#define OBJECTS 24
#define DECAY	1000

struct class
{
	marklock_class_t *real;
	unsigned int epoch;
	unsigned int count;
	uint64_t rebiased_at;
	bool revoked;
};

struct thread {
	struct actor *actor;
	int status; /* ENTERING, WAITING, or what its last call returned */
	bool interrupted;

	/* While it is blocked. */
	struct object *object;
	unsigned int depth; /* to have when it gets the lock */
	int outcome;	    /* to return then */
	uint64_t since;
};

struct object {
	marklock_t *real;
	struct class *class;
	enum marklock_state state;
	struct thread *owner; /* of the bias, or else the holder */
	unsigned int depth;
	unsigned int epoch;
	unsigned int age;
	uint32_t hash;
};

extern struct thread threads[THREADS];
extern struct object objects[OBJECTS];
extern struct marklock_stats totals;
extern unsigned int rebias_threshold, revoke_threshold;
extern _Atomic uint64_t now;
extern uint64_t waits;

bool biasable(const struct object *o);
bool holds(const struct thread *t, const struct object *o);
bool blocked(const struct thread *t);
unsigned int queued(const struct object *o, int status);
bool idle(const struct object *o);
int model_enter(struct thread *t, struct object *o);
int model_exit(struct thread *t, struct object *o);
int model_hash(struct thread *t, struct object *o);
int model_wait(struct thread *t, struct object *o);
int model_notify(struct thread *t, struct object *o);
int model_notify_all(struct thread *t, struct object *o);
void model_interrupt(struct thread *t);
void model_succeed(struct thread *t);

#endif /* SELFTESTS_MODEL_H */
