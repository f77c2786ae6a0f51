/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Wait against notify, timeout, interrupt and death. Each waiter enters, waits once and leaves.
 * One more thread notifies once. Every step here is ordered by a locked instruction, so there are
 * no store buffers. Contending is left to thin.pml: an awake contender gets the lock once it is
 * free. A notified sleeper still needs its wake-up.
 *
 *  - A wait returns 0 only after a notify that it was in time for, and a notify ends one wait.
 *  - A notify that had a waiter is used, unless all its waiters end otherwise or die.
 *  - An interrupt ends the wait, or stays pending.
 *  - After a holder's death the next holder gets EOWNERDEAD, and nobody waits on.
 *
 * A watch acts only after a death, and only once nothing else can. The dead and the waiting never
 * reach their ends, so search with pan -E: init judges the final states. Here a back end chooses in
 * one step, and any waiter may be notified by name instead. queue.pml has the steps in between.
 *
 * Options:
 *	MODULE		the module's alert at a death, and its stall watch; otherwise a region on futexes
 *	ALL		marklock_notify_all()
 *	UNLOCKED	marklock_cond_notify() without the lock
 *	TIMED=t		waiter t has a deadline
 *	INTERRUPT=t	waiter t is interrupted at some time
 *	ASLEEP		all waiters are asleep before anything else happens
 *	LEASE		the notifier may hold the lock by a lease, which outlasts its exit
 *	DEATH		any one thread may die at any step
 *
 * Broken variants:
 *	BLIND_TIMEOUT	a waiter that gives up stores its state with no compare-and-swap
 *	NO_REQUEST	ml_notify() makes no exit request of its caller
 *	NO_KICK		marklock_interrupt() leaves the state alone unless it is PARKED
 *	NO_PASS_ON	ml_reap() drops a dead waiter's notify
 *	NO_NOTIFY_TICKET ml_reap() forwards it to a waiter that came later
 *	NO_WATCH	waiters do not call watch_lock()
 *	LATE_RECOVER	an alarmed waiter calls ml_queue_recover() only if it still has to wait
 *	NO_UNPARK	ml_queue_recover() does not wake those whom the dead thread was about to
 *	NO_WAY_BACK	a waiter that gives way sleeps with no time limit
 *	KEEPS_LEASE	watch_lock() takes a leased word for one with no holder
 */
#ifndef WAITERS
#define WAITERS 2
#endif
#ifndef TIMED
#define TIMED 0
#endif
#ifndef INTERRUPT
#define INTERRUPT 0
#endif
#define NOTIFIER (WAITERS + 1)
#define SLOTS	 (WAITERS + 2)

/* slot->state. NOTIFIED is only for display. */
#define WAITING		1
#define ENTERING	2
#define PARKED		4
#define SUCCESSOR	8
#define NOTIFY_ONE	16

/* Where a thread sleeps. Futexes make no difference between the two. */
#define IN_WAIT_SET	1
#define IN_ENTRY_QUEUE	2

mtype = { NOTIFY, ETIMEDOUT, EINTR, EOWNERDEAD };

byte holder;
bool torn, contended;
bool leased;		/* the word does not say whether there is a holder */
byte state[SLOTS], ticket[SLOTS], notify_ticket[SLOTS], asleep[SLOTS];
bool exit_request[SLOTS], interrupted[SLOTS];
bool alarmed[SLOTS];	/* its sleep has ended with WOKE_DEATH or WOKE_STALLED */
bool untold[SLOTS];	/* member->deaths is behind the domain's */
byte last_ticket;
byte dead;

/* For the counter in a state: whether it is as its own thread, or as a waker, last read it. */
bool own_unchanged[SLOTS];
byte unchanged[SLOTS];

/* For the assertions only. */
bool owed[SLOTS];	/* was waiting when the notify began */
bool in_time[SLOTS];	/* had begun to wait when the notify ended */
bool notify_done, broadcast, finished[SLOTS];
byte notifies_used;

hidden byte i;

#define LIVE(t, flags) ((t) != dead && (state[t] & (flags)))

inline set_state(s, new)
{
	state[s] = new;
	own_unchanged[s] = false;
	for (i : 1 .. NOTIFIER) {
		unchanged[i] = (unchanged[i] == s -> 0 : unchanged[i])
	};
	skip
}

/* Sets t to the oldest waiter i for which the condition is true, or to 0. */
inline find_oldest(condition)
{
	t = 0;
	for (i : 1 .. WAITERS) {
		t = ((condition) && (!t || ticket[i] < ticket[t]) -> i : t)
	};
	skip
}

/* ml_kick() */
inline kick(k)
{
	d_step { ok = (state[k] & (PARKED | SUCCESSOR)) != 0; set_state(k, state[k] & ~PARKED) };
	d_step { asleep[k] = (ok -> 0 : asleep[k]); ok = false }
}

/* end_wait() in notify.c, up to the wake-up, which is due if this sets ok. */
inline end_wait(flags)
{
	ok = (state[t] & PARKED) != 0;
	set_state(t, state[t] & ~(WAITING | PARKED) | ENTERING | (flags))
}

#define ADDRESSED(t) LIVE(t, WAITING)

/* ml_notify(), for the notice in all and every_set. Sets unattended if a successor is needed. */
inline notify()
{
	do
	:: atomic {
			d_step { find_oldest(ADDRESSED(i)) };
			if /* Cells and slots are in no order. */
			:: all && ADDRESSED(WAITERS) -> t = WAITERS
			:: true
			fi
		};
		if
		:: !t -> break
		:: else
		fi;
		notify_ticket[t] = (all -> notify_ticket[t] : last_ticket + 1);
		if
		:: d_step { /* notify_sleepers() */
			!every_set && asleep[t] && ADDRESSED(t) && (state[t] & PARKED) ->
				set_state(t, ENTERING | PARKED | (all -> 0 : NOTIFY_ONE));
				asleep[t] = IN_ENTRY_QUEUE;
				delivered = true;
				unattended = true }
		:: d_step { /* deliver() */
				delivered = (state[t] & WAITING) != 0;
				if
				:: delivered -> end_wait((all -> 0 : NOTIFY_ONE))
				:: else
				fi
			};
			d_step { asleep[t] = (ok -> 0 : asleep[t]); ok = false }
		fi;
		if
		:: delivered && !all -> break
		:: else
		fi
	od;
	atomic {
#ifndef NO_REQUEST
		exit_request[me] = exit_request[me] || (unattended && holder == me);
#endif
		unattended = unattended && holder != me;
		t = 0; delivered = false; all = false; every_set = false
	}
}

/*
 * ml_reap(), for a scan that meets the dead thread. forward.pml shows that moving the notify from the dead
 * slot to a waiter's is as good as one step, whoever dies in it. The wake-up is another.
 */
inline reap()
{
#ifdef DEATH
	d_step {
#ifdef NO_NOTIFY_TICKET
		find_oldest((state[dead] & NOTIFY_ONE) && LIVE(i, WAITING));
#else
		find_oldest((state[dead] & NOTIFY_ONE) && LIVE(i, WAITING) && ticket[i] < notify_ticket[dead]);
#endif
#ifdef NO_PASS_ON
		t = 0;
#endif
		if
		:: t -> notify_ticket[t] = notify_ticket[dead]; end_wait(NOTIFY_ONE)
		:: else
		fi;
		if
		:: state[dead] -> set_state(dead, 0)
		:: else
		fi
	};
	d_step { asleep[t] = (ok -> 0 : asleep[t]); ok = false; t = 0 }
#else
	skip
#endif
}

/* ml_queue_recover(), if the caller's sleep has ended with an alarm. */
inline recover()
{
	if
	:: atomic { alarmed[me] -> alarmed[me] = false };
		reap();
#ifndef NO_UNPARK
		d_step {
			for (i : 1 .. WAITERS) {
				asleep[i] = (state[i] & PARKED -> asleep[i] : 0)
			};
			skip
		}
#endif
	:: else
	fi
}

/* ml_wake(). It reads no more than the cells and the back end, so it need not meet the dead. */
inline wake()
{
	do
	:: atomic {
			d_step { find_oldest(i != me && LIVE(i, SUCCESSOR)) };
			if
			:: t -> t = 0; break /* ML_UNLESS_SUCCESSOR */
			:: true
			fi;
			d_step {
				find_oldest(i != me && LIVE(i, ENTERING) && (state[i] & PARKED));
				unchanged[me] = t
			}
		};
		if
		:: !t -> break
#ifdef MODULE
		:: d_step { t && unchanged[me] == t && asleep[t] -> /* wake_member() */
				set_state(t, state[t] & ~PARKED | SUCCESSOR);
				asleep[t] = 0 };
			break
#endif
		:: t
		fi;
		d_step { /* wake_by_name() or unpark_state() */
			ok = unchanged[me] == t;
			if
			:: ok -> set_state(t, state[t] & ~PARKED); unchanged[me] = t
			:: else
			fi
		};
		if
		:: atomic { ok && asleep[t] -> asleep[t] = 0 }; /* ml_wake_as_successor() */
			d_step {
				if
				:: unchanged[me] == t -> set_state(t, state[t] | SUCCESSOR)
				:: else
				fi
			};
			break
		:: !(ok && asleep[t])
		fi
	od;
	atomic { t = 0; ok = false; unchanged[me] = 0 }
}

/* ml_try_acquire(), with recover() if the holder has died. */
#define FREE (!holder || holder == dead)
inline take()
{
	torn = torn || holder;
	holder = me;
	leased = false;
	contended = contended || torn || state[me]
}

/* marklock_consistent(), after EOWNERDEAD. */
inline repair()
{
#ifdef DEATH
	if
	:: atomic { torn -> torn = false; broadcast = true; all = true; every_set = true }; notify()
	:: !torn
	fi
#else
	assert(!torn)
#endif
}

/* ml_release() */
inline release()
{
	d_step { assert(holder == me); holder = 0; ok = contended || exit_request[me];
		 contended = false; exit_request[me] = false };
	if
	:: ok -> wake()
	:: else
	fi
}

#define SEEN_TORN (!leased && FREE && (holder || torn))

#define LOCALS byte t; bool ok, delivered, all, every_set, unattended

proctype waiter(byte me) provided (dead != _pid)
{
	LOCALS;
	mtype outcome;
	bool gives_way, gave_way;

#ifdef ASLEEP
	goto sleeping;
#endif
	d_step { FREE -> take() };
	repair();
	if
	:: d_step { interrupted[me] -> interrupted[me] = false }; goto leave /* wait_until() */
	:: !interrupted[me]
	fi;

	d_step { /* wait_on() and ml_queue_join() */
		last_ticket++;
		ticket[me] = last_ticket;
		set_state(me, WAITING);
		in_time[me] = !notify_done
	};
	release();

	do /* await_notify() */
	::
#if defined(DEATH) && !defined(LATE_RECOVER)
		recover();
#endif
		if
		:: atomic { !(state[me] & WAITING) -> outcome = NOTIFY; break }
		:: d_step { state[me] & WAITING -> own_unchanged[me] = true }
		fi;
		if /* reason_to_stop() */
		:: atomic { interrupted[me] -> outcome = EINTR }
		:: atomic { !interrupted[me] && me == TIMED -> outcome = ETIMEDOUT }
		:: !interrupted[me]
		fi;
		if
		:: outcome ->
#ifdef BLIND_TIMEOUT
			d_step { set_state(me, ENTERING) }; break
#else
			if
			:: d_step { own_unchanged[me] -> set_state(me, ENTERING) }; break
			:: atomic { !own_unchanged[me] -> outcome = 0 }
			fi
#endif
		:: else ->
#if defined(DEATH) && !defined(NO_WATCH)
#ifdef LATE_RECOVER
			recover();
#endif
#if defined(LEASE) && !defined(KEEPS_LEASE)
			d_step { /* ml_bias_drop(). The one notifier takes no second lease. */
				exit_request[NOTIFIER] = exit_request[NOTIFIER] || leased;
				leased = false
			};
#endif
			if /* watch_lock(). Any lock of the bucket can make this one seem wanted. */
			:: d_step { SEEN_TORN -> take() }; goto acquired
			:: d_step { SEEN_TORN && !gave_way -> /* abandon(), gives_way() */
					holder = 0; torn = true; contended = true;
#ifndef NO_WAY_BACK
					gives_way = true;
#endif
					gave_way = true }
			:: !SEEN_TORN
			fi;
#endif
			d_step {
				ok = own_unchanged[me];
				if
				:: ok -> set_state(me, state[me] | PARKED); own_unchanged[me] = true
				:: else
				fi
			};
			d_step {
				ok = ok && own_unchanged[me];
				alarmed[me] = ok && untold[me]; /* check_news() */
				untold[me] = untold[me] && !ok;
				asleep[me] = (ok && !alarmed[me] -> IN_WAIT_SET : 0);
				ok = false
			};
sleeping:		if /* ml_park() */
			:: atomic { me == TIMED || gives_way -> asleep[me] = 0; gives_way = false }
			:: !gives_way -> /* it has no deadline, or one that is far off */
				!asleep[me]
			fi
		fi
	od;

	/*
	 * ml_try_acquire() and ml_contend(). A contender answers for the others until it has the lock.
	 * After ml_policy_should_defer() it may pass a free lock by.
	 */
	if
	:: d_step { FREE -> take() }
	:: d_step { set_state(me, state[me] & ~PARKED | SUCCESSOR) };
		d_step { FREE -> take() }
	fi;

acquired:
	atomic { /* ml_queue_leave() */
		set_state(me, 0);
		ok = false; gave_way = false; gives_way = false; alarmed[me] = false; untold[me] = false
	};
	d_step {
		if
		:: torn -> outcome = EOWNERDEAD
		:: else
		fi;
		if
		:: outcome == NOTIFY && !broadcast ->
			assert(in_time[me]);
			notifies_used++;
#ifndef ALL
			assert(notifies_used == 1)
#endif
		:: outcome == EINTR -> assert(interrupted[me]); interrupted[me] = false
		:: else -> assert(outcome)
		fi;
		outcome = 0
	};
	repair();
leave:
	release();
	finished[me] = true
}

proctype notifier(byte me) provided (dead != _pid)
{
	LOCALS;

#ifndef UNLOCKED
	if
	:: d_step { FREE -> take() }
#ifdef LEASE
	:: d_step { !holder && !torn && !contended -> take(); leased = true }
#endif
	fi;
	repair();
#endif
	d_step {
		for (i : 1 .. WAITERS) {
			owed[i] = (state[i] & WAITING) != 0
		};
		skip
	};
#ifdef ALL
	all = true;
#endif
	notify();
	notify_done = true;
#ifdef UNLOCKED
	if
	:: unattended -> wake() /* hand_over() in the module, or notify_sleepers() */
	:: else
	fi;
#else
	release();
#endif
	finished[me] = true
}

#if INTERRUPT
/* marklock_interrupt() */
proctype interrupter()
{
	bool ok;

	interrupted[INTERRUPT] = true;
	if
#ifdef NO_KICK
	:: state[INTERRUPT] & PARKED -> kick(INTERRUPT)
#else
	:: state[INTERRUPT] & WAITING -> kick(INTERRUPT)
#endif
	:: else
	fi
}
#endif

inline alarm()
{
	asleep[t] = 0;
	alarmed[t] = t != 0;
	untold[t] = false;
	t = 0
}

#ifdef MODULE
/* look() in the module's stall watch, which knows only the entry queues. */
#define NEEDS_ATTENTION(t) (asleep[t] == IN_ENTRY_QUEUE && FREE)
#else
/* make_round() and needs_attention() */
#define NEEDS_ATTENTION(t) (asleep[t] && (!(state[t] & PARKED) || holder == dead || \
	(state[t] & ENTERING -> !holder : (!holder && torn) || (state[dead] & NOTIFY_ONE))))
#endif

#ifdef DEATH
proctype death()
{
	byte t;

	if
	:: atomic { select(t : 1 .. NOTIFIER) };
		d_step { dead = t; asleep[dead] = 0; t = 0 }
#ifdef MODULE
		d_step { /* ml_alert() */
			for (i : 1 .. WAITERS) {
				untold[i] = true
			};
			find_oldest(asleep[i] == IN_ENTRY_QUEUE);
			alarm();
			find_oldest(asleep[i] == IN_WAIT_SET);
			alarm()
		}
#endif
	:: skip
	fi
}
#endif

/* Whenever nothing moves and no watch finds anything, each live thread is done or rightly waits. */
init
{
	byte t, alarms;

	atomic {
		for (t : 1 .. WAITERS) {
#ifdef ASLEEP
			last_ticket = t;
			ticket[t] = t;
			state[t] = WAITING | PARKED;
			asleep[t] = IN_WAIT_SET;
			in_time[t] = true;
#endif
			run waiter(t)
		};
		run notifier(NOTIFIER); /* so far, each one's _pid is its slot */
#if INTERRUPT
		run interrupter();
#endif
#ifdef DEATH
		run death();
#endif
		t = 0
	};
	do
	:: atomic { timeout ->
		d_step { find_oldest(dead && NEEDS_ATTENTION(i)) };
		if
		:: t -> alarms++; assert(alarms <= 2 * WAITERS); alarm() /* or it is in vain for ever */
		:: else -> break
		fi }
	od;
	atomic {
		assert(finished[NOTIFIER] || dead == NOTIFIER);
		for (t : 1 .. WAITERS) {
			if
			:: !finished[t] && t != dead ->
				assert(asleep[t] && (state[t] & WAITING));
				assert(!interrupted[t]);
				assert(!holder && !torn);
#ifdef ALL
				assert(!(owed[t] && notify_done))
#else
				assert(!(owed[t] && notify_done) || notifies_used)
#endif
			:: else
			fi
		}
	}
}
