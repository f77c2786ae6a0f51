// SPDX-License-Identifier: MIT
/*
 * The relay. Without the module, no process can write to another's descriptor. So while a process has
 * such watchers in regions, one thread of it is a member of those, and sleeps on the state in each of
 * its slots. A notifier counts a raise in the watcher's entry, and then changes that state. The relay
 * reads the state and then the count, so it either sees the raise or does not sleep.
 *
 * It also keeps the process's watch, and at each round of that looks for dead holders, and for
 * descriptors that the program has closed. So the process has no second thread that wakes while idle.
 *
 * It never waits for ml_watchers.lock, whose holder may be waiting for its answer.
 */
#include <semaphore.h>
#include <signal.h>

#include "contend/park.h"
#include "contend/relay.h"

#define MAX_REGIONS FUTEX_WAITV_MAX

static struct {
	pthread_t thread;

	/* A command, from the holder of ml_watchers.lock. */
	bool asked;
	struct ml_domain *joining; /* or NULL */

	/* The answer. */
	sem_t answered;
	int err;
	u32 id; /* in @joining */
	char message[160];
	bool ends;

	struct ml_member *first; /* by whose slot it can be roused; or NULL */
} relay;

/* What the relay will sleep on. */
struct pass {
	struct futex_waitv words[MAX_REGIONS];
	u32 count;
	struct ml_member *first;
	bool overflowed;
	bool any; /* watcher */
};

static bool holder_died(const struct ml_domain *domain, u64 lock, u64 word)
{
	if (ml_word_left(word, MARKLOCK_MODE_INCONSISTENT))
		return true;
	/* A bias alone is not holding. */
	return ml_holder_is_gone(domain, word) &&
	       (!(ml_word_biasable(word) || ml_word_revoked(word)) ||
		ml_record_holds(ml_record_find(domain, marklock_word_thread(word), lock)));
}

/* Raise @watcher if its lock's holder has died, once for each death. */
void ml_watcher_look(struct ml_watcher *watcher)
{
	const struct ml_domain *domain = watcher->domain;
	u64 lock = load_relaxed(&watcher->listing.entry->lock), word, before = watcher->mourned;

	if (!ml_offset_valid(domain, lock))
		return;
	/* Pairs with whatever stored it, after the holder's record. */
	word = load_acquire(&((marklock_t *)ml_address(domain, lock))->word);
	watcher->mourned = holder_died(domain, lock, word) ? word : 0;
	if (watcher->mourned && watcher->mourned != before)
		ml_watcher_write(watcher);
}

static void listen_in(struct pass *pass, struct ml_member *me)
{
	uintptr_t state = (uintptr_t)&me->slot->state;

	for (u32 i = pass->count; i; i--) {
		if (pass->words[i - 1].uaddr == state)
			return;
	}
	if (pass->count == MAX_REGIONS) {
		pass->overflowed = true;
		return;
	}
	pass->first = pass->first ?: me;
	/* Pairs with the increase in ml_futex_rouse(). */
	pass->words[pass->count++] = (struct futex_waitv){ .val = load_acquire(&me->slot->state),
							   .uaddr = state,
							   .flags = FUTEX_32 };
}

static void serve(struct pass *pass, struct ml_watcher *watcher, bool round)
{
	struct ml_member *me = ml_member_existing(watcher->domain);
	u32 raises;

	pass->any = true;
	if (!me)
		return;
	listen_in(pass, me);
	/* Pairs with the increase in count_raise(). */
	raises = load_acquire(&watcher->listing.entry->raises);
	if (raises != watcher->raises) {
		watcher->raises = raises;
		ml_watcher_write(watcher);
	}
	if (round && watcher->domain && ml_watcher_check(watcher))
		ml_watcher_look(watcher);
}

static void make_pass(struct pass *pass, bool round)
{
	pass->count = 0;
	pass->first = NULL;
	pass->overflowed = pass->any = false;
	ml_for_each_watcher(watcher) {
		if (watcher->relayed)
			serve(pass, watcher, round);
	}
	store_relaxed(&relay.first, pass->first);
}

/* Carry out a command. Once it has answered, the relay touches no region that has no watcher. */
static void answer(struct pass *pass)
{
	struct ml_member *me = NULL;

	store_relaxed(&relay.asked, false);
	relay.err = relay.joining ? ml_member_of(relay.joining, &me) : 0;
	make_pass(pass, false);
	if (!relay.err && pass->overflowed)
		relay.err = ml_fail(EAGAIN, "the process watches more regions than the limit of %u",
				    MAX_REGIONS);
	if (relay.err)
		strncpy(relay.message, marklock_error(), sizeof(relay.message) - 1);
	else if (me)
		relay.id = me->id;
	relay.ends = !pass->any;
	sem_post(&relay.answered);
}

/* The program has closed the last descriptor itself. False if a command may be on its way. */
static bool retire(void)
{
	struct pass pass;

	if (pthread_mutex_trylock(&ml_watchers.lock))
		return false;
	make_pass(&pass, false);
	if (!pass.any) {
		ml_watchers.relay_runs = false;
		pthread_detach(pthread_self());
	}
	pthread_mutex_unlock(&ml_watchers.lock);
	return !pass.any;
}

static void *run(void *unused unused_arg)
{
	struct ml_thread *keeper = NULL;
	struct pass pass;
	u64 due = 0;

	for (;;) {
		bool round = ml_now() >= due;

		make_pass(&pass, round);
		full_fence(); /* after relay.first and the states; pairs with the one in ask() */
		/* Pairs with the release in ask(). */
		if (load_acquire(&relay.asked)) {
			answer(&pass);
			if (!pass.any)
				break;
		} else if (!pass.count) {
			if (retire())
				break;
			ml_pause(ML_BULK_PAUSE);
		} else {
			if (!keeper)
				ml_watch_take(keeper = ml_self);
			if (round)
				due = ml_watch_keep(keeper, false);
			ml_futex_await_any(pass.words, pass.count, due);
		}
	}
	if (keeper)
		ml_watch_give_up();
	return NULL;
}

/* Have the relay join @joining, unless that is NULL, and look at the watchers afresh. */
static void ask(struct ml_domain *joining)
{
	struct ml_member *first;

	relay.joining = joining;
	store_release(&relay.asked, true);
	full_fence();
	first = load_relaxed(&relay.first);
	if (first)
		ml_futex_rouse(first->domain, first->slot);

	while (sem_wait(&relay.answered))
		;
	if (relay.ends) {
		pthread_join(relay.thread, NULL);
		ml_watchers.relay_runs = false;
	}
}

static int start(void)
{
	sigset_t all, old;
	int err;

	memset(&relay, 0, sizeof(relay));
	sem_init(&relay.answered, false, 0);
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &old);
	err = pthread_create(&relay.thread, NULL, run, NULL);
	pthread_sigmask(SIG_SETMASK, &old, NULL);
	if (err)
		return ml_fail(err, "without the module a region's watcher needs a thread: %s",
			       strerror(err));
	ml_watchers.relay_runs = true;
	return 0;
}

/* Have the relay serve a new watcher in @domain. Sets @id to its name there. */
int ml_relay_join(struct ml_domain *domain, u32 *id)
{
	int err = ml_watchers.relay_runs ? 0 : start();

	if (err)
		return err;
	ask(domain);
	*id = relay.id;
	return relay.err ? ml_fail(relay.err, "%s", relay.message) : 0;
}

/* After watchers have ended: have the relay let go of their regions, and end if none is left. */
void ml_relay_update(void)
{
	if (ml_watchers.relay_runs)
		ask(NULL);
}

/* Before a region is closed. Returns EBUSY if the process has a watcher there. */
int ml_check_unwatched(const struct ml_domain *domain)
{
	int fd = -1;

	pthread_mutex_lock(&ml_watchers.lock);
	ml_for_each_watcher(watcher) {
		if (watcher->domain == domain && ml_watcher_check(watcher))
			fd = watcher->fd;
	}
	ml_relay_update();
	pthread_mutex_unlock(&ml_watchers.lock);
	return fd < 0 ? 0 : ml_fail(EBUSY, "descriptor %d watches a lock in the region", fd);
}
