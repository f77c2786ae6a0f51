// SPDX-License-Identifier: MIT
/* The sleep of a contender or a waiter. A collector can work meanwhile: its hooks are called here. */
#include "contend/park.h"
#include "domain/class.h"
#include "domain/names.h"
#include "queue/queue.h"
#include "state/probes.h"

#define probe_sleep(event, op, sleep)                                                    \
	ml_probe(event, (op)->lock, !!((sleep)->state & MARKLOCK_STATE_WAITING),         \
		 (op)->me->slot->ticket, (op)->me->slot,                                 \
		 (int64_t)((op)->offset - (op)->me->domain->data_offset), (sleep)->name, \
		 (sleep)->class_name)

static const struct marklock_hooks *installed_hooks;

void marklock_set_hooks(const struct marklock_hooks *hooks)
{
	/* Pairs with the acquire in sleep_once(). */
	store_release(&installed_hooks, hooks);
}

/*
 * Point @op at the lock that the caller's slot names now, and at its record, which even a move and
 * a move back can change. If another process has scribbled on the slot, @op stays as it is.
 */
static void follow_move(struct ml_op *op)
{
	const struct ml_domain *domain = op->me->domain;
	u64 offset = load_relaxed(&op->me->slot->lock);
	struct marklock_record *record = ml_record_find(domain, op->me->id, offset);

	if (!record || !ml_offset_valid(domain, offset))
		return;
	op->offset = offset;
	op->lock = ml_address(domain, offset);
	op->record = record;
}

/* Whether nobody seems about to wake those who sleep on @lock, whose word is @word. */
bool ml_queue_stalled(const struct ml_domain *domain, u64 lock, u64 word)
{
	struct ml_queued successor;

	if (ml_successor_of(domain, lock, &successor) == ML_SUCCESSOR_ON_ITS_WAY)
		return false;
	return !ml_word_inflated(word) || !(word & MARKLOCK_CONTENDED) ||
	       !marklock_word_holder(word) || ml_word_revoked(word);
}

/* Sleep on the futex that lends the caller's priority. That wakes for no signal of the library's. */
static enum marklock_wakeup sleep_lending(struct ml_member *me, const struct ml_sleep *sleep)
{
	u64 until = min_u64(sleep->until, ml_now() + ML_WATCH_PERIOD);

	if (me->domain->backend->announce)
		me->domain->backend->announce(me, sleep);
	switch (ml_lend_sleep(me, until)) {
	case 0:
		return MARKLOCK_WOKE_CHANGED;
	case EOWNERDEAD:
		return MARKLOCK_WOKE_DEATH;
	case ETIMEDOUT:
		return until == sleep->until ? MARKLOCK_WOKE_TIMEOUT : MARKLOCK_WOKE_STALLED;
	default:
		/* A deadlock, a filter or an old kernel. */
		me->thread->policy.loan_refused = true;
		return MARKLOCK_WOKE_CHANGED;
	}
}

static enum marklock_wakeup sleep_once(struct ml_op *op, const struct ml_sleep *sleep)
{
	const struct marklock_hooks *hooks = load_acquire(&installed_hooks);
	struct ml_member *me = op->me;
	enum marklock_wakeup wakeup;

	if (hooks && hooks->before)
		hooks->before(hooks->arg);
	store_relaxed(&me->slot->cpu, ml_cpu());
	/* Shows an inspector the word as this thread left it. Pairs with marklock_activity(). */
	store_release(&me->slot->asleep, 1);
	probe_sleep(park, op, sleep);
	wakeup = sleep->lends ? sleep_lending(me, sleep) : me->domain->backend->park(me, sleep);
	probe_sleep(unpark, op, sleep);
	store_relaxed(&me->slot->asleep, 0);
	store_relaxed(&me->slot->cpu, ml_cpu());
	if (hooks && hooks->after)
		hooks->after(hooks->arg);

	if (hooks)
		follow_move(op);
	return wakeup;
}

/* Move the caller to the back end's queue, or have @sleep do it. False if it should try again. */
static bool enqueue(struct ml_member *me, struct ml_sleep *sleep)
{
	const struct ml_backend *backend = me->domain->backend;
	u32 cell = ml_own_cell(me);

	if (sleep->nap || sleep->lends || sleep->keeps_cell || (!cell && !ml_is_stray(me)) ||
	    ml_domain_flagged(me->domain, ML_DOMAIN_FUTEXES))
		return true;
	if (cell && backend->park_enqueues) {
		sleep->cell = cell;
		return true;
	}
	return ml_enqueue(me, sleep);
}

/* Say how the caller will learn that the holder in op->seen, or a later one, has died or stalled. */
static void choose_lookout(const struct ml_op *op, struct ml_sleep *sleep)
{
	const struct ml_domain *domain = op->me->domain;

	if (sleep->nap || sleep->lends)
		return;
	if (domain->backend->id == MARKLOCK_BACKEND_MODULE) {
		sleep->watched = ml_domain_flagged(domain, ML_DOMAIN_FUTEXES);
		return;
	}

	sleep->watched = domain->region || (!load_relaxed(&domain->has_barrier) &&
					    (sleep->state & MARKLOCK_STATE_ENTERING));
	if (domain->region || !domain->recovers_from_death)
		return;
	if (ml_futex_hears_deaths()) {
		sleep->word = &op->lock->low;
		sleep->low = (u32)op->seen;
	} else {
		sleep->watched = true;
	}
}

/* Whether the caller has only been poked, so that it may sleep on in its new state. */
static bool take_poke(const struct ml_member *me, struct ml_sleep *sleep)
{
	/* Pairs with the compare-and-swap in ml_poke(), for the count of keepers and the boosts. */
	u32 state = load_acquire(&me->slot->state);

	if (state == sleep->state || ((state ^ sleep->state) & ML_STATE_FLAGS) ||
	    load_relaxed(&me->slot->boosts))
		return false;
	sleep->state = state;
	return true;
}

/* Sleep through the wake-ups that are only for the watch, or for another try at the queue. */
static enum marklock_wakeup sleep_through(struct ml_op *op, struct ml_sleep *sleep)
{
	enum marklock_wakeup wakeup = MARKLOCK_WOKE_CHANGED;
	struct ml_member *me = op->me;
	u64 retry = ML_PATIENCE;

	for (;;) {
		struct ml_sleep turn = *sleep;
		u64 limit = ML_NEVER;

		if (sleep->watched)
			limit = ml_watch_keep(me->thread, wakeup == MARKLOCK_WOKE_TIMEOUT);
		if (!enqueue(me, &turn)) {
			limit = min_u64(limit, ml_now() + retry);
			retry *= 2;
		}
		if (limit < turn.until) {
			turn.until = limit;
			turn.until_real = 0;
		}

		wakeup = sleep_once(op, &turn);
		if (sleep->watched && ml_watch_suspects(me->thread))
			return MARKLOCK_WOKE_STALLED;
		if (wakeup == MARKLOCK_WOKE_TIMEOUT ?
			    turn.until == sleep->until || ml_sleep_expired(sleep) :
			    wakeup != MARKLOCK_WOKE_CHANGED || !sleep->watched ||
				    !take_poke(me, sleep))
			return wakeup;
	}
}

/*
 * Sleep as @wanted says, which has the state, the times and the kind of sleep. Unless it is a nap, the
 * death of its ml_blocker() ends it too. The lock may move meanwhile, and @op then follows it.
 */
enum marklock_wakeup ml_park(struct ml_op *op, const struct ml_sleep *wanted)
{
	struct ml_member *me = op->me;
	struct ml_domain *domain = me->domain;
	u32 holder = ml_blocker(op);
	struct ml_sleep sleep = *wanted;
	enum marklock_wakeup wakeup;

	ml_assert(!ml_record_holds(op->record) || op->closing,
		  "nobody sleeps on a lock that it holds");
	/* Where holds outlive their threads, no death matters. */
	if (holder && !sleep.nap && domain->recovers_from_death) {
		sleep.holder = ml_occupant(domain, ml_slot(domain, holder));
		if (ml_id(sleep.holder) != holder)
			return MARKLOCK_WOKE_DEATH;
	}

	sleep.lock = op->offset;
	sleep.name = ml_name_find(domain, op->offset);
	sleep.class_name = ml_class_recall(domain, op->offset);
	if (!me->slot->since)
		store_relaxed(&me->slot->since, ml_now());
	sleep.brief = op->gives_up && op->gives_up < ml_now() + NSEC_PER_SEC;
	if (sleep.state & MARKLOCK_STATE_WAITING)
		ml_note_wait(me);
	choose_lookout(op, &sleep);
	/* A watch looks at words, and those do not show a reader that has died or stopped unseen. */
	if (op->reader && (sleep.watched || domain->region))
		sleep.until = min_u64(sleep.until, ml_now() + ML_WATCH_PERIOD);

	ml_count(domain, MARKLOCK_COUNT_PARKS);
	if (sleep.watched)
		ml_watch_begin(me, op->lock);
	wakeup = sleep_through(op, &sleep);
	ml_watch_end(me->thread);
	if (sleep.if_ordinary && wakeup == MARKLOCK_WOKE_CHANGED &&
	    ml_sleep_undisturbed(me, &sleep))
		me->thread->policy.priority_known = false;
	return wakeup;
}

/* For a thread that was cancelled in ml_park(). */
void ml_park_abort(struct ml_member *me)
{
	store_relaxed(&me->slot->asleep, 0);
	ml_watch_end(me->thread);
}
