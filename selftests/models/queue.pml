/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One bucket: its cells, strays and counts of sleepers, and the back end's queues under its lock.
 * Thread 1 holds the lock, notifies if there are waiters, and leaves. The next WAITERS threads have
 * joined the wait set and have yet to park. The rest contend. Every hold is ATOMIC.
 *
 *  - Never two holders.
 *  - Every thread gets the lock, unless it is stopped or has rightly had no notify.
 *  - A notify ends exactly one wait, unless all have timed out. A notify-all ends each.
 *
 * Each thread queues once, and its number is its ticket. The counts follow the queues at once: the
 * real ones fall later, which costs only a call. Some threads never reach their ends, so search with
 * pan -E: init judges the final states.
 *
 * Options:
 *	MODULE		kmod/park.c and kmod/wake.c; otherwise backend/index.c and futexes
 *	CELLS=n		so many cells are free, and other threads are strays
 *	ALL		marklock_notify_all()
 *	UNLOCKED	thread 1 leaves first, and then calls marklock_cond_notify()
 *	TIMED=t		waiter t has a deadline
 *	STOPPED=t	thread t may be stopped for good while it sleeps
 *	REQUEUE=t	the priority of waiter t changes once, though not its place
 *	BUSY		ml_lists_lock() may give up
 *
 * Broken variants:
 *	CELL_FIRST	a sleeper clears its cell before it is counted
 *	COUNT_FIRST	a waker reads the count before the cells
 *	COUNT_DIPS	ml_index_enqueue() takes an old entry off the count before it adds the new one
 *	NO_STRAYS	ml_reach_for() ignores strays
 *	NO_PASS_OVER	a thread that is not asleep counts as the successor
 *	TRUST_QUEUE	a notify takes a stale entry for a waiter
 *	LATE_VERDICT	with MODULE, check_state() reads the state before it clears the verdict
 */
#ifndef THREADS
#define THREADS 3
#endif
#ifndef WAITERS
#define WAITERS 2
#endif
#ifndef CELLS
#define CELLS 2
#endif
#ifndef TIMED
#define TIMED 0
#endif
#ifndef STOPPED
#define STOPPED 0
#endif
#ifndef REQUEUE
#define REQUEUE 0
#endif
#define SLOTS (THREADS + 1)

/* slot->state. The first two also name the queues. */
#define WAITING		1
#define ENTERING	2
#define PARKED		4
#define SUCCESSOR	8
#define NOTIFIED	16

#define IN_CELL		1
#define STRAY		2

byte holder;
bool contended;
byte state[SLOTS];
byte registered[SLOTS];
byte cells, strays;	/* how many threads are registered in each way */

bool locked;		/* the bucket's lock in the module, or its index_lock */
byte queue[SLOTS];
byte sleepers[ENTERING + 1];
bool sleeping[SLOTS];	/* as the scheduler has it */
#ifdef MODULE
bool asleep[SLOTS];	/* member->asleep */
bool parked[SLOTS];	/* member->verdict is -EINPROGRESS */
#endif

/* For the counter in a state: whether it is as its own thread, or as a waker, last read it. */
bool own_unchanged[SLOTS];
byte unchanged[SLOTS];

/* For the assertions only. */
bool finished[SLOTS], stopped;
byte waits_ended;

hidden byte i;

#define HAS(t, flags)	((state[t] & (flags)) == (flags))
#define NEEDED(kind)	((kind) == WAITING -> WAITING : ENTERING | PARKED)
#define OWN_KIND	(state[me] & (WAITING | ENTERING))

#ifdef ALL
#define EVERY_WAITER	(kind == WAITING)
#else
#define EVERY_WAITER	false
#endif

inline set_state(s, new)
{
	state[s] = new;
	own_unchanged[s] = false;
	for (i : 1 .. THREADS) {
		unchanged[i] = (unchanged[i] == s -> 0 : unchanged[i])
	};
	skip
}

/* Move @s to the queue @to, or for 0 out of its queue. */
inline requeue(s, to)
{
	sleepers[queue[s]] = sleepers[queue[s]] - (queue[s] != 0);
	queue[s] = to;
	sleepers[queue[s]] = sleepers[queue[s]] + (queue[s] != 0);
#ifdef MODULE
	asleep[s] = asleep[s] && queue[s]
#endif
}

/* ml_register() */
inline enrol(s)
{
	if
	:: !registered[s] && cells < CELLS -> registered[s] = IN_CELL; cells++
	:: !registered[s] && cells == CELLS -> registered[s] = STRAY; strays++
	:: registered[s]
	fi
}

/* ml_unregister() */
inline unregister()
{
	cells = cells - (registered[me] == IN_CELL);
	strays = strays - (registered[me] == STRAY);
	registered[me] = 0
}

#ifdef MODULE
inline queue_if_unchanged()
{
	kind = (own_unchanged[me] -> OWN_KIND : queue[me]);
	requeue(me, kind);
	kind = 0
}

/* ml_enqueue(), by a PARK with NO_SLEEP. */
inline enqueue()
{
	d_step { !locked -> queue_if_unchanged() };
	if
	:: own_unchanged[me] -> d_step { unregister() }
	:: else
	fi
}

/* enqueue() in park.c, and ml_park() in the module up to the sleep. */
inline join()
{
	if
	:: registered[me] == STRAY -> enqueue()
	:: else
	fi;
#ifdef CELL_FIRST
	d_step { unregister() };
#endif
	d_step { /* join_locked() and check_state() */
		!locked;
		ok = own_unchanged[me];
		locked = ok;
#ifndef LATE_VERDICT
		parked[me] = ok;
#endif
		queue_if_unchanged()
	};
	if
	:: d_step { ok ->
#ifdef LATE_VERDICT
		parked[me] = true;
#endif
		unregister();
		asleep[me] = true;
		sleeping[me] = parked[me];
		locked = false;
		ok = false }
	:: !ok
	fi
}

/* get_up(), and the end of park_joined(). */
inline get_up()
{
	d_step {
		!locked;
		asleep[me] = false;
		kind = (HAS(me, NEEDED(queue[me])) -> queue[me] : 0);
		requeue(me, kind);
		kind = 0
	};
	parked[me] = false
}

/* ml_wakeups_add() */
inline give_verdict(s)
{
	wakeups = wakeups | parked[s] << s;
	parked[s] = false
}

#define MAY_STOP (parked[me] && !locked)
#else
/* ml_enqueue() and ml_index_enqueue() */
inline enqueue()
{
	if
#ifdef BUSY
	:: locked /* Its retry would only come back here. */
#endif
	:: d_step { !locked ->
			ok = own_unchanged[me];
			locked = ok;
			kind = (ok -> OWN_KIND : 0);
#ifdef CELL_FIRST
			unregister();
#endif
#ifdef COUNT_DIPS
			requeue(me, (ok -> 0 : queue[me]));
#endif
		};
		if
		:: d_step { ok -> requeue(me, kind); locked = false; kind = 0; ok = false };
			d_step { unregister() }
		:: !ok
		fi
	fi
}

/* enqueue() in park.c, and the futex call. */
inline join()
{
	if
	:: registered[me] -> enqueue()
	:: else
	fi;
	sleeping[me] = own_unchanged[me]
}

inline get_up()
{
	skip
}

inline give_verdict(s)
{
	wakeups = wakeups | 1 << s
}

#define MAY_STOP true
#endif

/* ml_wakeups_flush(), or the futex calls. A thread that finds no reason to wake sleeps on. */
inline flush()
{
	for (i : 2 .. THREADS) {
#ifdef MODULE
		sleeping[i] = sleeping[i] && (!(wakeups & 1 << i) || parked[i])
#else
		sleeping[i] = sleeping[i] && (!(wakeups & 1 << i) || own_unchanged[i])
#endif
	};
	wakeups = 0
}

/* The back end's unpark(), for the thread first. Sets ok if that was asleep. */
inline unpark()
{
#ifdef MODULE
	d_step { ok = parked[first]; give_verdict(first) };
	d_step { flush() }
#else
	d_step { ok = sleeping[first]; give_verdict(first); flush() }
#endif
}

/* ml_park(), for a caller that has just set PARKED. Sets expired after a timeout. */
inline park()
{
	join();
	if
	:: !sleeping[me]
	:: atomic { me == TIMED && OWN_KIND == WAITING -> sleeping[me] = false; expired = true }
	:: atomic { me == TIMED && OWN_KIND != WAITING && timed -> sleeping[me] = false }
	:: atomic { me == STOPPED && sleeping[me] && MAY_STOP ->
			sleeping[me] = false;
			stopped = true;
			get_up();
			goto done }
	fi;
	get_up()
}

/* ml_wake_as_successor(), for the thread first, which has lost PARKED. Sets chose. */
inline wake_as_successor()
{
	unpark();
	d_step {
#ifdef NO_PASS_OVER
		ok = true;
#endif
		chose = ok;
		if
		:: ok && unchanged[me] == first -> set_state(first, state[first] | SUCCESSOR)
		:: else
		fi;
		ok = false
	}
}

/* The compare-and-swap that notifies @s. With @sleeps_on it keeps PARKED. */
inline end_wait(s, sleeps_on)
{
	waits_ended = waits_ended + HAS(s, WAITING);
	set_state(s, ENTERING | NOTIFIED | (sleeps_on -> PARKED : 0));
	chose = true
}

/* Sets t to the head of the queue kind if that goes before the thread first; or to 0. */
inline queue_first()
{
	t = 0;
	for (i : 2 .. THREADS) {
		t = (!t && queue[i] == kind && (!first || i < first) -> i : t)
	};
	skip
}

#ifdef TRUST_QUEUE
#define STALE(s) false
#else
#define STALE(s) (!HAS(s, WAITING))
#endif

/* notify_member() in the module, or notify_one() in the index. Their retries make each one step. */
inline notify_member()
{
#ifdef MODULE
	ok = !STALE(t) && HAS(t, PARKED);
#else
	ok = !STALE(t) && HAS(t, PARKED) && (holder == me || EVERY_WAITER);
#endif
	if
	:: !STALE(t) -> end_wait(t, ok)
	:: else
	fi;
	if
	:: ok -> requeue(t, ENTERING); moved = true
	:: else -> give_verdict(t); requeue(t, 0)
	fi;
	ok = false
}

/* wake_member() in the module, or one round of ml_index_wake() up to its unlock. */
inline wake_member()
{
#ifdef MODULE
#ifdef NO_PASS_OVER
	chose = HAS(t, ENTERING | PARKED);
#else
	chose = HAS(t, ENTERING | PARKED) && asleep[t];
#endif
	if
	:: HAS(t, ENTERING | PARKED) -> set_state(t, state[t] & ~PARKED | (chose -> SUCCESSOR : 0))
	:: else
	fi;
	give_verdict(t);
#else
	if
	:: HAS(t, ENTERING | PARKED) ->
		set_state(t, state[t] & ~PARKED);
		first = t;
		unchanged[me] = t;
		ok = true
	:: else
	fi;
#endif
	requeue(t, 0)
}

/*
 * The back end's wake() or notify(). Sets chose, or everybody if it cannot. The index wakes a
 * contender with its lock dropped: this then sets ok, and first to that contender.
 */
inline ask_back_end()
{
	if
#ifdef BUSY
	:: atomic { locked -> everybody = true; first = 0; again = true }
#endif
	:: atomic { !locked -> locked = true };
		do
		:: d_step { locked && (!chose || EVERY_WAITER) && !ok ->
			queue_first();
			if
			:: t && kind == WAITING -> notify_member()
			:: t && kind == ENTERING -> wake_member()
			:: !t -> again = true
			fi;
			t = 0 };
			if
			:: atomic { again -> again = false; break }
			:: !again
			fi
		:: (chose && !EVERY_WAITER) || ok -> break
		od;
		locked = false;
		d_step { flush() }
	fi
}

#define VISIBLE(s) (s != me && (everybody || registered[s] == IN_CELL) && HAS(s, NEEDED(kind)))

/* first_parked() or first_waiter(), a slot at a time. Sets first. */
inline scan()
{
	atomic { t = 2; first = 0 };
	do
	:: d_step { t <= THREADS && !first ->
		first = (VISIBLE(t) -> t : 0);
		unchanged[me] = (kind == ENTERING -> first : 0);
		t++ }
	:: atomic { t > THREADS || first -> t = 0; break }
	od
}

/* deliver(), to the thread first. Sets chose unless its wait has ended. */
inline deliver()
{
	d_step {
		ok = HAS(first, WAITING | PARKED);
		if
		:: HAS(first, WAITING) -> end_wait(first, false)
		:: else
		fi
	};
	if
	:: ok -> unpark(); ok = false
	:: else
	fi
}

/* ml_reach_for() */
inline choose_reach()
{
#ifdef NO_STRAYS
	everybody = false;
#else
	everybody = strays != 0;
#endif
#ifdef COUNT_FIRST
	counted = sleepers[kind] != 0
#endif
}

#ifdef COUNT_FIRST
#define COUNTED counted
#else
#define COUNTED sleepers[kind]
#endif

inline forget()
{
	kind = 0; first = 0; chose = false; everybody = false; counted = false; again = false;
	unchanged[me] = 0
}

/* wake_first() or notify_first(), for the queue kind. */
inline choose_first()
{
	choose_reach();
	do
	:: scan();
		if
		:: !everybody && COUNTED -> ask_back_end()
		:: else
		fi;
		if
		:: chose -> break
		:: again -> again = false
#ifndef MODULE
		:: atomic { ok -> ok = false }; wake_as_successor()
#endif
		:: !chose && !again && !ok && !first -> break
		:: !chose && !again && !ok && first && kind == WAITING -> deliver()
		:: d_step { !chose && !again && !ok && first && kind == ENTERING -> /* wake_by_name() */
			ok = unchanged[me] == first;
			if
			:: ok -> set_state(first, state[first] & ~PARKED); unchanged[me] = first
			:: else
			fi };
			if
			:: ok -> wake_as_successor()
			:: else
			fi
		fi;
		if
		:: chose -> break
		:: else
		fi
	od;
	atomic { forget() }
}

/* deliver_to_all(). A waiter that it has notified is not visible again. */
inline deliver_to_all()
{
	do
	:: scan();
		if
		:: first -> deliver()
		:: else -> break
		fi
	od
}

/* ml_notify() */
inline notify()
{
	kind = WAITING;
#ifdef ALL
	counted = strays != 0; /* notify_all() */
	deliver_to_all();
	if
	:: sleepers[WAITING] -> ask_back_end()
	:: else
	fi;
	if
	:: atomic { counted || everybody -> everybody = true }; deliver_to_all()
	:: !counted && !everybody
	fi;
	atomic { forget() };
#else
	choose_first();
#endif
	atomic { must_wake = moved; moved = false } /* ml_request_exit(), or hand_over() */
}

/* ml_wake(), if must_wake says so. */
inline wake()
{
	if
	:: !must_wake
	:: atomic { must_wake && ((state[2] | state[THREADS]) & SUCCESSOR) -> must_wake = false }
	:: atomic { must_wake -> must_wake = false; kind = ENTERING }; choose_first()
	fi
}

/* ml_release() */
inline release()
{
	d_step { assert(holder == me); holder = 0; must_wake = must_wake || contended; contended = false };
	wake()
}

/* ml_take() */
#define TAKE holder = me; contended = state[me] != 0

#define LOCALS byte t, first, kind, wakeups; bool ok, chose, again, everybody, counted, moved, must_wake

proctype notifier(byte me)
{
	LOCALS;

#if !WAITERS
	release();
#elif defined(UNLOCKED)
	release();
	notify();
	wake();
#else
	notify();
	release();
#endif
	finished[me] = true
}

proctype thread(byte me)
{
	LOCALS;
	bool timed, expired, requeued;

	do /* await_notify() */
	:: !HAS(me, WAITING) -> break
	:: d_step { HAS(me, WAITING) && me == REQUEUE && !requeued -> /* ml_priority_refresh() */
			requeued = true;
			enrol(me) }
	:: d_step { HAS(me, WAITING) && expired -> set_state(me, ENTERING) }
	:: d_step { HAS(me, WAITING) && !expired -> /* park_waiter() */
			set_state(me, WAITING | PARKED);
			own_unchanged[me] = true;
			timed = me == TIMED };
		park()
	od;
	atomic { timed = false; expired = false; requeued = false };

	do /* ml_contend() */
	:: atomic { !holder -> TAKE; break }
	:: d_step { holder -> enrol(me) }; /* ml_sleep_in_queue() and publish() */
		d_step { set_state(me, state[me] & NOTIFIED | ENTERING | PARKED); own_unchanged[me] = true };
		if
		:: registered[me] == STRAY -> enqueue() /* ml_stop_straying(), unless it is real-time */
		:: true
		fi;
		if
		:: atomic { !holder -> TAKE; break }
		:: atomic { holder -> contended = true } /* request_wake() */
		fi;
		park();
		if
		:: d_step { !HAS(me, PARKED) -> set_state(me, state[me] | SUCCESSOR) };
			d_step { unregister() } /* ml_become_successor() */
		:: HAS(me, PARKED)
		fi
	od;

	atomic { set_state(me, 0) }; /* ml_queue_leave() */
	d_step { unregister() };
	release();
	finished[me] = true;
done:
}

init
{
	byte t;

	atomic {
		holder = 1;
		run notifier(1);
		for (t : 2 .. THREADS) {
			if
			:: t <= WAITERS + 1 ->
				state[t] = WAITING;
				if /* ml_stop_straying() may have succeeded. */
				:: cells == CELLS -> requeue(t, WAITING)
				:: true -> enrol(t)
				fi
			:: else
			fi;
			run thread(t)
		};
		t = 0
	};
	timeout;
	atomic {
		for (t : 1 .. THREADS) {
			if
			:: HAS(t, WAITING) ->
#ifdef ALL
				assert(false)
#else
				assert(waits_ended == 1)
#endif
			:: else -> assert(finished[t] || (stopped && t == STOPPED))
			fi
		};
#ifndef ALL
		assert(waits_ended <= 1)
#endif
	}
}
