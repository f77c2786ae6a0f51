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
 * Watchdog timeouts happen only after a death, and only once nothing else can. The dead and the waiting
 * never reach their ends, so search with pan -E: init judges the final states.
 *
 * Options:
 *	MODULE		the module's queues and its alert at a death; otherwise futexes
 *	ALL		marklock_notify_all()
 *	UNLOCKED	marklock_cond_notify() without the lock
 *	TIMED=t		waiter t has a deadline
 *	INTERRUPT=t	waiter t is interrupted at some time
 *	DEATH		any one thread may die at any step
 *
 * Broken variants:
 *	BLIND_TIMEOUT	a waiter that gives up stores its state with no compare-and-swap
 *	NO_REQUEST	ml_notify() makes no exit request of its caller
 *	NO_KICK		marklock_interrupt() leaves the state alone unless it is PARKED
 *	NO_PASS_ON	ml_reap() drops a dead waiter's notify
 *	NO_NOTIFY_TICKET ml_reap() forwards it to a waiter that came later
 *	NO_WATCH	waiters do not call watch_lock()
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
#define TIMEOUTS 2

/* slot->state. NOTIFIED is only for display. */
#define WAITING		1
#define ENTERING	2
#define PARKED		4
#define SUCCESSOR		8
#define NOTIFY_ONE		16

/* Where a thread sleeps. Futexes make no difference between the two. */
#define IN_WAIT_SET	1
#define IN_ENTRY_QUEUE	2

mtype = { NOTIFY, ETIMEDOUT, EINTR, EOWNERDEAD };

byte holder;
bool torn, contended;
byte state[SLOTS], ticket[SLOTS], notify_ticket[SLOTS], asleep[SLOTS];
bool exit_request[SLOTS], interrupted[SLOTS];
bool chosen[SLOTS]; /* the verdict of its sleep was 0 */
byte timeouts[SLOTS];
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

/* ml_notify() and deliver(), for the notice in all, every_set and limit. */
inline notify()
{
	do
	:: d_step { find_oldest(LIVE(i, WAITING) && (!limit || ticket[i] < limit)) };
		if
		:: !t -> break
		:: else
		fi;
		notify_ticket[t] = (all -> notify_ticket[t] : (limit -> limit : last_ticket + 1));
		d_step {
			delivered = (state[t] & WAITING) != 0;
			ok = delivered && (state[t] & PARKED);
			if
			:: delivered ->
				set_state(t, state[t] & ~WAITING | ENTERING | (all -> 0 : NOTIFY_ONE))
			:: else
			fi
		};
		if
		:: atomic { ok && holder == me && !every_set -> transfer = ticket[t]; ok = false }
		:: ok && (holder != me || every_set) -> kick(t)
		:: !ok
		fi;
		if
		:: delivered && !all -> break
		:: else
		fi
	od;
	atomic {
#ifndef NO_REQUEST
		exit_request[me] = exit_request[me] || transfer;
#endif
		t = 0; delivered = false; all = false; every_set = false; limit = 0
	};
	d_step { /* ml_monitor_notify() */
		for (i : 1 .. WAITERS) {
			asleep[i] = (asleep[i] && ticket[i] <= transfer -> IN_ENTRY_QUEUE : asleep[i])
		};
		transfer = 0
	}
}

/*
 * ml_reap(), which is a part of every scan. forward.pml shows that moving the notify from the dead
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
		ok = t && (state[t] & PARKED);
		if
		:: t ->
			notify_ticket[t] = notify_ticket[dead];
			set_state(t, state[t] & ~WAITING | ENTERING | NOTIFY_ONE)
		:: else
		fi;
		if
		:: state[dead] -> set_state(dead, 0)
		:: else
		fi
	};
	if /* wake_or_transfer() */
	:: d_step { ok && holder == me ->
			exit_request[me] = true;
			asleep[t] = (asleep[t] -> IN_ENTRY_QUEUE : 0) }
	:: ok && holder != me -> kick(t)
	:: !ok
	fi;
#endif
	atomic { ok = false; t = 0 }
}

inline mark_successor()
{
	d_step {
		if
		:: unchanged[me] == t -> set_state(t, state[t] & ~PARKED | SUCCESSOR)
		:: else
		fi
	}
}

/* ml_wake() */
inline wake()
{
	do
	:: reap();
		d_step { /* ml_queue_summarize() */
			find_oldest(i != me && LIVE(i, SUCCESSOR));
			if
			:: t -> t = 0
			:: else -> find_oldest(i != me && LIVE(i, ENTERING) && (state[i] & PARKED))
			fi;
			unchanged[me] = t
		};
		if
		:: !t -> break
		:: else
		fi;
#ifdef MODULE
		d_step { /* ml_monitor_wake_successor() */
			limit = t;
			find_oldest(asleep[i] == IN_ENTRY_QUEUE);
			asleep[t] = 0;
			chosen[t] = t != 0;
			ok = t != 0;
			t = (t -> t : limit);
			limit = t != limit /* it chose another */
		};
		if
		:: ok && !limit -> mark_successor(); break
		:: atomic { ok && limit -> limit = 0 }; kick(t); break
		:: else
		fi;
#endif
		d_step { /* wake_sleeper() */
			ok = unchanged[me] == t;
			if
			:: ok -> set_state(t, state[t] & ~PARKED); unchanged[me] = t
			:: else
			fi
		};
		if
		:: atomic { ok && asleep[t] -> asleep[t] = 0 }; mark_successor(); break /* unpark() */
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

#define LOCALS byte t, limit, transfer; bool ok, delivered, all, every_set

proctype waiter(byte me) provided (dead != _pid)
{
	LOCALS;
	mtype outcome;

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
	:: atomic { !(state[me] & WAITING) -> outcome = NOTIFY; break }
	:: d_step { state[me] & WAITING -> own_unchanged[me] = true };
		/* With one notifier, the module never chooses a thread that still waits. */
		assert(!chosen[me]);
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
			reap(); /* watch_lock() */
			d_step { find_oldest(i != me && LIVE(i, ENTERING) && (state[i] & PARKED));
				 ok = !t; t = 0 };
			if
			:: d_step { ok && FREE && (holder || torn) -> take() }; goto acquired
			:: atomic { !(ok && FREE && (holder || torn)) -> ok = false }
			fi;
#endif
			d_step {
				ok = own_unchanged[me];
				if
				:: ok -> set_state(me, state[me] | PARKED); own_unchanged[me] = true
				:: else
				fi
			};
			d_step { asleep[me] = (ok && own_unchanged[me] -> IN_WAIT_SET : 0); ok = false };
			if /* ml_park() */
			:: atomic { me == TIMED -> asleep[me] = 0 }
			:: skip; /* it has no deadline, or one that is far off */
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
	atomic { set_state(me, 0); chosen[me] = false; ok = false }; /* ml_queue_leave() */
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
	d_step { FREE -> take() };
	repair();
#endif
	d_step {
		for (i : 1 .. WAITERS) {
			owed[i] = (state[i] & WAITING) != 0
		};
		skip
	};
	reap();
#ifdef ALL
	all = true;
#endif
	notify();
	notify_done = true;
#ifndef UNLOCKED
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

#ifdef DEATH
proctype death()
{
	byte t;

	if
	:: atomic { select(t : 1 .. NOTIFIER) };
		d_step { dead = t; asleep[dead] = 0; t = 0 }
#ifdef MODULE
		d_step { /* ml_monitors_alert() */
			find_oldest(asleep[i] == IN_ENTRY_QUEUE);
			asleep[t] = 0;
			find_oldest(asleep[i] == IN_WAIT_SET);
			asleep[t] = 0;
			t = 0
		}
#endif
	:: skip
	fi
}
#endif

/* Whenever nothing moves and no timeout is left, each live thread is done or rightly waits. */
init
{
	byte t;

	atomic {
		for (t : 1 .. WAITERS) {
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
		d_step { find_oldest(dead && asleep[i] && timeouts[i] < TIMEOUTS) };
		if
		:: t -> timeouts[t]++; asleep[t] = 0; t = 0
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
