/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Lending a priority, along a chain. Thread 1 is real-time, and wants lock A. Thread 2 holds A and
 * wants B. Thread 3 holds B. Every hold is ATOMIC, and wakers scan the slots.
 *
 *  - No thread is left asleep, though a lender has no timer here. Spin reports that as an invalid
 *    end state.
 *  - With HOG, thread 3 does not run until all others sleep, and by then it has been boosted.
 *
 * Options:
 *	HOG
 *	ACROSS		the two locks are in different domains
 *	RIVAL=p		in place of the chain, thread 3 wants A too, and is real-time if p is 1
 *
 * Broken variants:
 *	NO_ALERT	arm_and_sleep() does not call ml_loan_alert()
 *	EARLY_BOOSTS	a contender reads its boosts before it publishes its state
 *	LATE_ALARMS	with ACROSS, ml_loan_alarms() comes after ml_loan_begin()
 *	OWN_BOOSTS	with ACROSS, leaves_it_to_successor() reads the boosts of one domain only
 *	LATE_OFFER	ml_loan_begin() comes after request_wake()
 *	NO_END_LOANS	with RIVAL, ml_wake() wakes only the successor, and keeps the other loans
 */
#define THREADS 3
#define SLOTS	(THREADS + 1)
#define A	0
#define B	1

#ifdef ACROSS
#define DOMAIN(lock) (lock)
#else
#define DOMAIN(lock) 0
#endif

#ifdef RIVAL
#define WANTS(t)    A
#define REALTIME(t) ((t) == 1 || ((t) == 3 && RIVAL))
#else
#define WANTS(t)    ((t) == 1 -> A : B)
#define REALTIME(t) ((t) == 1)
#endif

/* slot->state, in the domain of the lock that the thread wants. */
#define ENTERING	1
#define PARKED		2

/* Where a thread sleeps. */
#define IN_BACK_END	1
#define ON_LOAN		2

byte holder[2];
bool contended[2];
byte state[SLOTS], asleep[SLOTS];
byte lending[SLOTS];		/* the owner of its priority-inheritance futex */
byte all_boosts[2 * SLOTS];	/* the count of loans in each of a thread's slots */

/* For the counter in a state: whether it is as its own thread, or as a waker, last read it. */
bool own_unchanged[SLOTS];
byte unchanged[SLOTS];

hidden byte i;

#define BOOSTS(t, lock) all_boosts[2 * (t) + DOMAIN(lock)]
#define BORROWED	(BOOSTS(me, A) || BOOSTS(me, B))

/* The word of the caller's alarm. Only thread 2 has a slot in another domain. */
#ifdef ACROSS
#define ALARM		(me == 2 -> BOOSTS(me, A) : 0)
#else
#define ALARM		0
#endif

#ifdef OWN_BOOSTS
#define MAY_LEAVE_IT	(!REALTIME(me) && !BOOSTS(me, lock))
#else
#define MAY_LEAVE_IT	(!REALTIME(me) && !BORROWED)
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

/* The back end's unpark() or alert(). Neither reaches a lender. Sets ok if it woke @s. */
inline unpark(s)
{
	ok = asleep[s] == IN_BACK_END;
	asleep[s] = (ok -> 0 : asleep[s])
}

/* ml_lend_end(). FUTEX_UNLOCK_PI gives the futex to its sleeper, or else frees it. Sets ok. */
inline lend_end(s)
{
	ok = lending[s] == me;
	if
	:: ok && asleep[s] == ON_LOAN -> lending[s] = s; asleep[s] = 0
	:: ok && asleep[s] != ON_LOAN -> lending[s] = 0
	:: !ok
	fi
}

/* ml_loan_begin() and ml_lend_offer() */
inline loan_begin()
{
#ifndef EARLY_BOOSTS
	boosted = BORROWED;
#endif
	if
	:: atomic { REALTIME(me) || boosted -> lending[me] = seen; lends = true; boosted = false };
		BOOSTS(seen, lock)++
	:: !REALTIME(me) && !boosted
	fi
}

/* ml_loan_alert() */
inline loan_alert()
{
#ifndef NO_ALERT
	if
	:: state[seen] && DOMAIN(WANTS(seen)) == DOMAIN(lock) -> /* ml_poke() */
		d_step { set_state(seen, state[seen]) }
	:: else
	fi;
	d_step { unpark(seen); ok = false }
#else
	skip
#endif
}

/* ml_lend_withdraw() */
inline withdraw()
{
	if
	:: atomic { lends -> lends = false; lending[me] = 0 }; BOOSTS(seen, lock)--
	:: !lends
	fi
}

/* ml_park() */
inline park()
{
	d_step {
		if
		:: lends && lending[me] -> asleep[me] = ON_LOAN
		:: lends && !lending[me] -> lending[me] = me
		:: !lends -> asleep[me] = (own_unchanged[me] && alarm == ALARM -> IN_BACK_END : 0)
		fi
	};
	!asleep[me]
}

/* ml_contend() */
inline enter()
{
	do
	:: atomic { seen = 0; alarm = ALARM }; /* ml_loan_alarms() */
#ifdef EARLY_BOOSTS
		boosted = BORROWED;
#endif
		d_step { set_state(me, ENTERING | PARKED); own_unchanged[me] = true };
		if
		:: atomic { !holder[lock] -> holder[lock] = me; contended[lock] = true; break }
		:: atomic { holder[lock] -> seen = holder[lock] }
		fi;
		if /* leaves_it_to_successor(), for a successor that makes the request at once */
		:: atomic { MAY_LEAVE_IT && holder[lock] -> contended[lock] = true }; park()
		:: /* arm_and_sleep() */
#ifndef LATE_OFFER
			loan_begin();
#endif
#ifdef LATE_ALARMS
			alarm = ALARM;
#endif
			if
			:: atomic { holder[lock] == seen -> contended[lock] = true }; /* request_wake() */
#ifdef LATE_OFFER
				loan_begin();
#endif
				if
				:: lends -> loan_alert()
				:: else
				fi;
				park()
			:: holder[lock] != seen
			fi;
			withdraw()
		fi
	od;
	atomic { set_state(me, 0); alarm = 0; boosted = false }
}

#define NEEDS_WAKE(s) (s != me && WANTS(s) == lock && (state[s] & PARKED) && \
		       (!lending[s] || lending[s] == me))

/* ml_release() and ml_wake(). Priorities may put the contenders in either order. */
inline leave()
{
	d_step { assert(holder[lock] == me); holder[lock] = 0; ok = contended[lock]; contended[lock] = false };
	if
	:: ok ->
		do /* wake_first() */
		:: atomic {
				if
				:: NEEDS_WAKE(1) -> seen = 1
				:: NEEDS_WAKE(2) -> seen = 2
				:: NEEDS_WAKE(3) -> seen = 3
				:: else -> break
				fi;
				unchanged[me] = seen
			};
			if /* wake_by_name() and ml_wake_as_successor() */
			:: d_step { unchanged[me] == seen -> set_state(seen, ENTERING) };
				d_step { lend_end(seen) };
				if
				:: d_step { !ok -> unpark(seen) }
				:: ok
				fi;
				if
				:: ok -> break
				:: else
				fi
			:: unchanged[me] != seen
			fi
		od;
#ifndef NO_END_LOANS
		if
		:: BOOSTS(me, lock) -> /* end_loans() */
			for (seen : 1 .. THREADS) {
				if
				:: d_step { state[seen] && WANTS(seen) == lock -> lend_end(seen) }
				:: !(state[seen] && WANTS(seen) == lock)
				fi
			}
		:: else
		fi
#endif
	:: else
	fi;
	atomic { ok = false; seen = 0; unchanged[me] = 0 }
}

proctype thread(byte me)
{
	byte lock = WANTS(me), seen, alarm;
	bool ok, lends, boosted;

	if
#ifdef RIVAL
	:: me == 2
#elif defined(HOG)
	:: atomic { me == 3 && timeout -> assert(asleep[2] == ON_LOAN && lending[2] == 3) }
#else
	:: me == 3
#endif
	:: holder[lock] != me -> enter()
	fi;
	leave();
#ifndef RIVAL
	if
	:: me == 2 -> lock = A; leave()
	:: else
	fi
#endif
}

init
{
	atomic {
		holder[A] = 2;
		holder[B] = 3;
		run thread(1);
		run thread(2);
		run thread(3)
	}
}
