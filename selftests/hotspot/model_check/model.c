// SPDX-License-Identifier: GPL-2.0
#include "model.h"

struct thread threads[THREADS];
struct object objects[OBJECTS];
struct marklock_stats totals;
unsigned int rebias_threshold, revoke_threshold;
_Atomic uint64_t now = 1;
uint64_t waits;

bool biasable(const struct object *o)
{
	return o->state == MARKLOCK_ANONYMOUS || o->state == MARKLOCK_BIASED;
}

bool holds(const struct thread *t, const struct object *o)
{
	return o->depth && o->owner == t;
}

bool blocked(const struct thread *t)
{
	return t->status == ENTERING || t->status == WAITING;
}

unsigned int queued(const struct object *o, int status)
{
	unsigned int count = 0;

	for (struct thread *t = threads; t < threads + THREADS; t++)
		count += t->status == status && t->object == o;
	return count;
}

bool idle(const struct object *o)
{
	return !o->depth && !queued(o, ENTERING) && !queued(o, WAITING);
}

static bool bias_in_force(const struct object *o)
{
	return o->state == MARKLOCK_BIASED && !o->class->revoked && o->epoch == o->class->epoch;
}

static void drop_bias(struct object *o)
{
	o->state = o->depth ? MARKLOCK_THIN : MARKLOCK_UNLOCKED;
	if (!o->depth)
		o->owner = NULL;
}

static void count_revocation(struct class *class)
{
	totals.revocations++;
	if (class->count >= rebias_threshold && now - class->rebiased_at >= DECAY)
		class->count = 0;

	if (++class->count == revoke_threshold) {
		class->revoked = true;
		totals.bulk_revokes++;
	} else if (class->count == rebias_threshold) {
		class->epoch = (class->epoch + 1) % 4;
		class->rebiased_at = now;
		totals.bulk_rebiases++;
	}

	for (struct object *o = objects; o < objects + OBJECTS; o++) {
		if (o->class != class || !biasable(o) || !o->depth)
			continue;
		o->epoch = class->epoch;
		if (class->revoked)
			drop_bias(o);
	}
}

static void revoke_if_biased(struct object *o)
{
	if (bias_in_force(o))
		count_revocation(o->class);
	if (biasable(o))
		drop_bias(o);
}

static void inflate(struct object *o)
{
	revoke_if_biased(o);
	o->state = MARKLOCK_INFLATED;
}

static int block(struct thread *t, struct object *o, int status, unsigned int depth)
{
	t->object = o;
	t->depth = depth;
	t->outcome = 0;
	t->since = waits++;
	return status;
}

int model_enter(struct thread *t, struct object *o)
{
	if (bias_in_force(o) && o->owner != t)
		count_revocation(o->class);
	if (biasable(o) && (o->class->revoked || (bias_in_force(o) && o->owner != t)))
		drop_bias(o);

	if (o->depth && o->owner != t) {
		inflate(o);
		return block(t, o, ENTERING, 1);
	}
	if (biasable(o)) {
		o->state = MARKLOCK_BIASED;
		o->epoch = o->class->epoch;
	} else if (o->state == MARKLOCK_UNLOCKED) {
		o->state = MARKLOCK_THIN;
	}
	o->owner = t;
	o->depth++;
	return 0;
}

int model_exit(struct thread *t, struct object *o)
{
	if (!holds(t, o))
		return EPERM;
	if (--o->depth || o->state == MARKLOCK_BIASED)
		return 0;
	o->owner = NULL;
	if (o->state == MARKLOCK_THIN)
		o->state = MARKLOCK_UNLOCKED;
	return 0;
}

int model_hash(struct thread *t, struct object *o)
{
	revoke_if_biased(o);
	if (o->state == MARKLOCK_THIN && !(holds(t, o) && o->hash))
		inflate(o);
	return 0;
}

int model_wait(struct thread *t, struct object *o)
{
	unsigned int depth = o->depth;

	inflate(o);
	if (!holds(t, o))
		return EPERM;
	if (t->interrupted) {
		t->interrupted = false;
		return EINTR;
	}
	o->owner = NULL;
	o->depth = 0;
	return block(t, o, WAITING, depth);
}

int model_notify(struct thread *t, struct object *o)
{
	struct thread *oldest = NULL;

	if (!holds(t, o)) {
		inflate(o);
		return EPERM;
	}
	revoke_if_biased(o);
	for (struct thread *w = threads; w < threads + THREADS; w++) {
		if (w->status == WAITING && w->object == o && (!oldest || w->since < oldest->since))
			oldest = w;
	}
	if (oldest)
		oldest->status = ENTERING;
	return 0;
}

int model_notify_all(struct thread *t, struct object *o)
{
	int err;

	do
		err = model_notify(t, o);
	while (!err && queued(o, WAITING));
	return err;
}

void model_interrupt(struct thread *t)
{
	t->interrupted = true;
	if (t->status == WAITING) {
		t->status = ENTERING;
		t->outcome = EINTR;
	}
}

void model_succeed(struct thread *t)
{
	t->object->owner = t;
	t->object->depth = t->depth;
	t->status = t->outcome;
	if (t->outcome == EINTR)
		t->interrupted = false;
}
