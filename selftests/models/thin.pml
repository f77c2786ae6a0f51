/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The exit by plain store against inflation, hashing and contenders, under x86 store buffers:
 * never two holders, no lost hash, and no lost wake-up. No watch is modelled, so a lost wake-up
 * leaves a thread asleep for good, which Spin reports as an invalid end state.
 *
 * Thread 1 begins as the holder and then enters AGAIN more times. The others enter ROUNDS times.
 * Clocks, spin policy and hints are free choices: the bucket may name any slot as the successor, and
 * that one may be late. A holder's releasing stores are buffered until its next locked instruction.
 * Wakers scan the slots. queue.pml has the cells and the back ends, which stand in for that.
 *
 * Options:
 *	TIMED=t		thread t has a deadline
 *	STARVE=t	thread t can await its timeslice, starve and set HANDOFF
 *	LOOK=t		thread t may look again behind a successor, and dismiss it
 *	HASH		one more thread hashes the lock
 *	BIAS		the first hold is a bias that has just been revoked
 *	NO_BARRIER	the domain has none, and so no module and no bias: a contender looks again
 *			after a short sleep, which outlasts the stores that were in flight
 *	TIMESLICE	a thread that gets the lock from the queue may wake a successor at once, and
 *			any holder may end a timeslice by setting HANDOFF itself
 *	LEASE		thread 1 may lease the lock whenever it finds it unlocked. lease.pml has the rest
 *	REAL_TIME=t	thread t goes first and takes any HANDOFF, and queued threads give way to it
 *	KICK=t		thread t is kicked once, at any time, as by undefer() or call_partner()
 *
 * Broken variants:
 *	NO_HANDSHAKE	request_wake() runs no barrier
 *	NO_SECOND_LOOK	with NO_BARRIER, await_release_in_flight() leaves the sleep long
 *	NO_PASS_ON	ml_take() does not set CONTENDED for a thread that has been queued
 *	SILENT_TIMEOUT	ml_withdraw() wakes nobody for a thread that has been queued
 *	NO_GRACE	time_to_look() sets no time for a free lock with HANDOFF
 *	BLIND_MARK	ml_wake_as_successor() sets SUCCESSOR whatever the state has become
 *	WIDE_EXIT	the inline exit stores all 64 bits
 *	NO_REQUEST	with LEASE, nobody asks the holder of a revoked lease for its exit
 *	NO_WAY_BACK	with REAL_TIME, a thread that has given way sleeps with no time limit
 */
#ifndef THREADS
#define THREADS 3
#endif
#ifndef AGAIN
#define AGAIN 0
#endif
#ifndef ROUNDS
#define ROUNDS 1
#endif
#ifndef TIMED
#define TIMED 0
#endif
#ifndef STARVE
#define STARVE 0
#endif
#ifndef LOOK
#define LOOK 0
#endif
#ifndef REAL_TIME
#define REAL_TIME 0
#endif
#if defined(BIAS) || defined(LEASE)
#define REVOCATIONS
#endif

/* The word. With no holder it is unlocked, unless INFLATED. With neither mode bit it is PLAIN. */
#define HOLDER(w)	((w) & 7)
#define INFLATED	8
#define CONTENDED	16
#define HANDOFF		32
#define REVOKED		64
#define ATOMIC		128
#define HASHED		256
#define LEASED		512 /* to thread 1, and with no other bit */
#define WITH(w, low)	((w) & HASHED | (low)) /* ml_word_with() */

/* slot->state */
#define ENTERING	1
#define PARKED		2
#define SUCCESSOR	4

#ifdef NO_REQUEST
#define NEEDS_REQUEST(w)    !((w) & (ATOMIC | REVOKED))
#else
#define NEEDS_REQUEST(w)    !((w) & ATOMIC)
#endif
#define NAMES(t)	    (HOLDER(word) == (t) || (word == LEASED && (t) == 1))
#define AWAITS_SUCCESSOR(w) (!HOLDER(w) && ((w) & HANDOFF))
#define IS_SUCCESSOR(t)	    ((t) <= THREADS && (t) != me && (state[(t) % (THREADS + 1)] & SUCCESSOR))
#define IS_AHEAD(t)	    (IS_SUCCESSOR(t) && ticket[(t) % (THREADS + 1)] < ticket[me])

/* That ml_other_successor() can find one on its way, and that ml_behind_successor() can be true. */
#define OTHER_SUCCESSOR	    (IS_SUCCESSOR(1) || IS_SUCCESSOR(2) || IS_SUCCESSOR(3))
#define BEHIND_SUCCESSOR    (IS_AHEAD(1) || IS_AHEAD(2) || IS_AHEAD(3))

#if THREADS > 3
#error "the tests for a successor name three threads"
#endif

short word;
bool record[THREADS + 1];	/* of KIND_BIASED */
bool exit_request[THREADS + 1];
byte state[THREADS + 1];
byte ticket[THREADS + 1];
byte last_ticket;
bool asleep[THREADS + 1];	/* in the kernel */
bool unlock_buffered[THREADS + 1], clear_buffered[THREADS + 1];
bool hash_given;
#ifdef LEASE
byte settlers;			/* of thread 1 */
#endif
#ifdef NO_BARRIER
byte in_flight[THREADS + 1];	/* the holders, a bit each, whose buffered exits t has missed */
#endif

/*
 * The counter in a state makes a compare-and-swap fail after any change. In its place, this has
 * the slot whose state each waker has read, until that state changes.
 */
byte unchanged[THREADS + 1];

hidden byte i;

inline set_state(t, new)
{
	state[t] = new;
	for (i : 1 .. THREADS) {
		unchanged[i] = (unchanged[i] == t -> 0 : unchanged[i])
	};
	skip
}

/* Drain a store buffer. Only thin holds buffer the one store, and only biased holds the other. */
inline fence(t)
{
#ifdef WIDE_EXIT
	word = (unlock_buffered[t] -> 0 : word);
#else
	word = (unlock_buffered[t] -> word & HASHED : word);
#endif
	record[t] = record[t] && !clear_buffered[t];
#ifdef NO_BARRIER
	for (i : 1 .. THREADS) {
		in_flight[i] = in_flight[i] & ~(1 << t)
	};
#endif
	unlock_buffered[t] = false;
	clear_buffered[t] = false
}

inline cas_word(new)
{
	ok = word == seen;
	word = (ok -> (new) : word)
}

/* The back end's unpark(). A thread that has parked again since sleeps on. */
inline unpark(k)
{
	asleep[k] = asleep[k] && (state[k] & PARKED)
}

/* ml_kick() */
inline kick(k)
{
	d_step { ok = (state[k] & (PARKED | SUCCESSOR)) != 0; set_state(k, state[k] & ~PARKED) };
	if
	:: d_step { ok -> unpark(k); ok = false }
	:: !ok
	fi
}

/* wake_by_name() and ml_wake_as_successor(). Sets ok if the sleeper was asleep. */
inline wake_by_name()
{
	d_step {
		ok = unchanged[me] == sleeper;
		if
		:: ok -> set_state(sleeper, ENTERING); unchanged[me] = sleeper
		:: else
		fi;
		sleeper_ticket = 0
	};
	if
	:: d_step { ok && asleep[sleeper] -> unpark(sleeper) };
		d_step {
			if
#ifdef BLIND_MARK
			:: state[sleeper] -> set_state(sleeper, ENTERING | SUCCESSOR)
#else
			:: unchanged[me] == sleeper -> set_state(sleeper, ENTERING | SUCCESSOR)
#endif
			:: else
			fi
		}
	:: atomic { !(ok && asleep[sleeper]) -> ok = false; sleeper = 0; unchanged[me] = 0 }
	fi
}

/* ml_wake(). The caller may choose ML_UNLESS_SUCCESSOR, unless it has given up. */
inline wake()
{
	d_step { fence(me); t = (me == 1 -> 2 : 1) };
	if
	:: !in_any_case && OTHER_SUCCESSOR
	:: do /* wake_first() */
	   :: d_step { t <= THREADS -> /* first_parked() */
		if
		:: (state[t] & PARKED) && (!sleeper || ticket[t] < sleeper_ticket) ->
			sleeper = t;
			sleeper_ticket = ticket[t];
			unchanged[me] = t
		:: else
		fi;
		t = t + (t + 1 == me -> 2 : 1) }
	   :: t > THREADS && !sleeper -> break
	   :: t > THREADS && sleeper ->
		wake_by_name();
		if
		:: ok -> break
		:: atomic { !ok -> t = (me == 1 -> 2 : 1) }
		fi
	   od
	fi;
	atomic { t = 0; ok = false; in_any_case = false; sleeper = 0; unchanged[me] = 0 }
}

/* take_exit_request() */
inline take_exit_request()
{
	if
	:: exit_request[me] -> d_step { fence(me); exit_request[me] = false; must_wake = true }
	:: else
	fi
}

inline free_unless_held()
{
	word = (!ok && word == seen -> seen & (HASHED | INFLATED | CONTENDED) : word)
}

/* ml_revoked_settle(). Sets ok if the former owner still holds the lock. */
inline settle()
{
	ok = HOLDER(seen) != me && record[HOLDER(seen)];
	if
#ifdef LEASE
	:: !ok && HOLDER(seen) != me && word != seen /* settle_against() gives up */
	:: d_step { !ok && HOLDER(seen) != me && word == seen -> settlers++; fence(HOLDER(seen)) };
		ok = record[HOLDER(seen)];
		d_step { free_unless_held(); settlers-- }
#else
	:: !ok && HOLDER(seen) != me ->
		d_step { fence(HOLDER(seen)) };
		ok = record[HOLDER(seen)];
		d_step { free_unless_held() }
#endif
	:: d_step { HOLDER(seen) == me -> free_unless_held() }
	:: ok
	fi
}

/* ml_bias_revoke(), for the lease. */
inline revoke()
{
	d_step { cas_word(1 | REVOKED) };
	d_step { exit_request[1] = exit_request[1] || (ok && NEEDS_REQUEST(REVOKED)); ok = false }
}

/*
 * gives_way(), for a caller that has seen a free word. Sets ok if it does. The bucket's hint and the
 * end of the grace are free choices.
 */
inline give_way()
{
	if
	:: me != REAL_TIME && queued && !last_try && (state[REAL_TIME] & ENTERING) ->
		if /* ml_contender_ahead() wakes one that only the back end has. */
		:: d_step { state[REAL_TIME] & PARKED -> sleeper = REAL_TIME; unchanged[me] = sleeper };
			wake_by_name()
		:: true
		fi;
		atomic { sleeper = 0; unchanged[me] = 0; ok = true }
	:: true
	fi
}

#ifdef NO_PASS_ON
#define PASS_ON 0
#else
#define PASS_ON (queued -> CONTENDED : 0)
#endif

/* ml_try_acquire() and ml_take(), or semifast_enter(). Goes on to the hold if it gets the lock. */
inline attempt()
{
	do
	:: atomic { seen = word; ok = false };
		if
#ifdef LEASE
		:: seen == LEASED && me != 1 -> revoke()
#endif
#ifdef REVOCATIONS
		:: seen & REVOKED ->
			settle();
			if
			:: ok -> break
			:: else
			fi
#endif
		:: HOLDER(seen) && !(seen & REVOKED) -> break
		:: !HOLDER(seen) && (seen != LEASED || me == 1) ->
#if REAL_TIME
			give_way();
			if
			:: ok -> break
			:: else
			fi;
#endif
#if STARVE || defined(TIMESLICE)
			/*
			 * may_take_handoff() and outranks_contenders(). Any lock of the bucket can
			 * make it seem wanted.
			 */
			if
			:: (seen & HANDOFF) && !takes_handoff && me != REAL_TIME -> break
			:: true
			fi;
#endif
			atomic {
				cas_word(WITH(seen, me | seen & CONTENDED | PASS_ON |
					 (seen & HANDOFF -> CONTENDED : 0) |
					 ((seen & INFLATED) || queued -> INFLATED | ATOMIC : 0)));
				if
				:: ok -> plain = !(word & ATOMIC); goto acquired
				:: else -> seen = 0
				fi
			}
		fi
	od
}

/* ml_flag_holder() with flags_for(). Sets ok unless the word has changed. */
#define FLAGGED (seen | INFLATED | CONTENDED | (starving -> HANDOFF : 0))
inline flag_holder()
{
	d_step {
		if
		:: FLAGGED == seen -> ok = true
		:: else -> cas_word(FLAGGED); seen = (ok -> word : 0)
		fi
	};
	if
	:: ok && NEEDS_REQUEST(seen) -> exit_request[HOLDER(seen)] = true
	:: else
	fi
}

/* request_wake(). Sets ok if the caller may sleep. */
inline request_wake()
{
	if
#if REAL_TIME && !defined(NO_WAY_BACK)
	:: atomic { !HOLDER(seen) -> unsure = !(seen & HANDOFF); ok = true } /* it has given way */
#else
	:: !HOLDER(seen) -> ok = true
#endif
	:: atomic { HOLDER(seen) -> again = seen == armed && !(seen & REVOKED) };
		flag_holder();
		d_step {
			if
#if defined(NO_BARRIER) && !defined(NO_SECOND_LOOK)
			:: ok && !(seen & ATOMIC) && !again -> /* await_release_in_flight() */
				unsure = true;
				in_flight[me] = in_flight[me] |
						unlock_buffered[HOLDER(seen)] << HOLDER(seen)
#elif !defined(NO_BARRIER) && !defined(NO_HANDSHAKE)
			:: ok && !(seen & ATOMIC) && !again -> fence(HOLDER(seen))
#endif
			:: else
			fi;
			again = false
		};
#ifdef REVOCATIONS
		if
		:: ok && (seen & REVOKED) -> settle()
		:: else
		fi;
#endif
		d_step {
			armed = (ok -> (seen & (ATOMIC | REVOKED) -> 0 : seen) : armed);
			ok = ok && word == seen;
			seen = 0
		}
	fi
}

/* publish(). Sets ok if the old state was PARKED. */
inline publish(role)
{
	if
	:: !queued -> /* ml_queue_join() */
		d_step { last_ticket++; ticket[me] = (me == REAL_TIME -> 0 : last_ticket) };
		d_step { set_state(me, ENTERING); queued = true }
	:: queued /* an else would also defer to the options around this inline */
	fi;
	d_step { ok = (state[me] & PARKED) != 0; set_state(me, ENTERING | role) }
}

#ifdef NO_BARRIER
#define LANDED !in_flight[me]
#else
#define LANDED true
#endif

/* sleep_patiently(). Sets timed_out if the caller has looked, and found that it must take charge. */
inline sleep_patiently()
{
	atomic {
		if /* time_to_look() */
		:: me == LOOK && OTHER_SUCCESSOR -> look = true
#ifdef NO_GRACE
		:: look = unsure
#else
		:: look = unsure || AWAITS_SUCCESSOR(seen)
#endif
		fi;
		woken = false; ok = false; seen = 0
	};
	do /* ml_park(). Whoever else changes the state clears PARKED. */
	:: asleep[me] = (state[me] & PARKED) != 0;
		if
		:: !asleep[me] -> break
		:: atomic { me == TIMED -> asleep[me] = false }; goto give_up
		:: me == TIMED && !look -> !asleep[me]; break /* its deadline is far off */
		:: atomic { asleep[me] && look && LANDED -> asleep[me] = false; look = false };
			seen = word;
			atomic { /* ml_queue_stalled() */
				if
				:: !unsure && !AWAITS_SUCCESSOR(seen) && OTHER_SUCCESSOR
				:: timed_out = unsure || !HOLDER(seen) || !(seen & CONTENDED) ||
					       (seen & REVOKED)
				fi;
				seen = 0
			};
			if
			:: timed_out -> break
			:: else
			fi
		fi
	od;
	look = false
}

/* take_charge() and ml_successor_dismiss() */
inline take_charge()
{
	atomic {
		takes_handoff = true;
		timed_out = false;
		if
		:: IS_SUCCESSOR(1) -> t = 1
		:: IS_SUCCESSOR(2) -> t = 2
		:: IS_SUCCESSOR(3) -> t = 3
		:: true
		fi;
		d_step { set_state(t, state[t] & ~SUCCESSOR); t = 0 }
	}
}

inline become_successor()
{
	publish(SUCCESSOR);
	atomic { woken = true; takes_handoff = true; armed = 0; timed_out = false; ok = false; seen = 0 }
}

inline queue_leave()
{
	d_step { set_state(me, 0); ticket[me] = 0 }
}

inline forget()
{
#ifdef NO_BARRIER
	in_flight[me] = 0;
#endif
	seen = 0; ok = false; queued = false; takes_handoff = false;
	woken = false; starving = false; first = false; last_try = false;
	armed = 0; unsure = false; look = false; timed_out = false
}

proctype thread(byte me; byte rounds)
{
	short seen;
	byte t, sleeper, sleeper_ticket;
	bool ok, must_wake, in_any_case, first, again, look, timed_out;
	bool plain;			/* the record is of KIND_PLAIN */
	bool queued, takes_handoff;	/* struct ml_op */
	bool last_try;			/* likewise */
	bool woken, starving, unsure;	/* struct contention */
	short armed;			/* likewise, but only a word for which it matters */

	if
#ifdef BIAS
	:: me == 1 -> goto exit
	:: me == 1 -> /* Not a hold: resolve() takes its record back, and answers no request. */
		record[me] = false;
		rounds++
#else
	:: me == 1 -> plain = true; goto exit
#endif
	:: else
	fi;

enter:	/* marklock_fast_enter() or ml_enter(). Either one's compare-and-swap drains the buffer. */
	if
	:: !rounds -> goto done
	:: d_step { rounds -> rounds--; fence(me) }
#ifdef LEASE
	:: d_step { rounds && me == 1 -> /* marklock_claim(), or ml_lease_take() */
			rounds--;
			clear_buffered[me] = false;
			record[me] = true };
		if
		:: word == LEASED -> goto exit
		:: d_step { !settlers && (!word || unlock_buffered[me]) && !(word & HASHED) ->
				fence(me);
				word = LEASED };
			goto exit
		:: word != LEASED -> clear_buffered[me] = true /* start_over() */
		fi;
		take_exit_request();
		if
		:: atomic { must_wake -> must_wake = false }; wake()
		:: else
		fi;
		d_step { fence(me) }
#endif
	fi;
	attempt();
	atomic { seen = 0; ok = false };

stay_awake: /* ml_contend() */
	do
	:: break
	:: attempt(); /* spin() */
#if STARVE
		if
		:: starving && HOLDER(seen) -> flag_holder()
		:: else
		fi;
#endif
		atomic { seen = 0; ok = false }
#if STARVE
	:: me == STARVE && !woken -> become_successor() /* await_timeslice(), whose naps end by themselves */
	:: d_step { me == STARVE && takes_handoff && !starving -> starving = true }
#endif
	od;

	first = true;
	do /* ml_sleep_in_queue() */
	:: me == TIMED -> goto give_up
	:: !first && !(state[me] & PARKED) -> break
	:: first || (state[me] & PARKED) ->
		publish(PARKED);
		if
		:: !first && !ok -> break
		:: else -> first = false
		fi;
		if
		:: !timed_out && BEHIND_SUCCESSOR -> /* leaves_it_to_successor() */
			atomic { seen = word; ok = true }
		:: if
		   :: timed_out -> take_charge()
		   :: !timed_out
		   fi;
			attempt();
			unsure = false; /* arm_and_sleep() */
			request_wake()
		fi;
		if
		:: ok -> sleep_patiently()
		:: else
		fi
	od;
	if
	:: me == TIMED -> goto give_up
	:: become_successor(); goto stay_awake
	fi;

give_up: /* the end of ml_contend(), then ml_withdraw() */
#if TIMED
#if REAL_TIME
	last_try = true;
#endif
	attempt();
#if STARVE || defined(TIMESLICE)
	if /* ml_try_past_handoff() */
	:: AWAITS_SUCCESSOR(seen) ->
		takes_handoff = takes_handoff || word == seen;
		attempt()
	:: else
	fi;
#endif
	atomic { /* ml_cancel_handoff() */
		word = (starving -> word & ~HANDOFF : word);
		seen = 0
	};
	queue_leave();
	take_exit_request();
#ifndef SILENT_TIMEOUT
	must_wake = must_wake || queued;
#endif
	d_step { forget(); in_any_case = must_wake };
#endif
	goto wake_up;

acquired:
#ifdef TIMESLICE
	if
	:: queued -> queue_leave(); atomic { seen = 0; ok = false }; wake() /* begin_timeslice() */
	:: true
	fi;
#endif
	atomic { set_state(me, 0); ticket[me] = 0; forget() }; /* ml_queue_leave() */

exit:	/* A second holder would have changed the word, or be about to have it changed. */
	assert(NAMES(me));
#ifdef TIMESLICE
	if /* ml_timeslice_look(), whose contender may have left since */
	:: d_step {
			fence(me);
#ifdef LEASE
			if /* ml_unbias() */
			:: record[me] -> word = word & ~(LEASED | REVOKED) | me | ATOMIC; record[me] = false
			:: else
			fi;
#endif
			word = word | INFLATED | CONTENDED | HANDOFF;
			exit_request[me] = exit_request[me] || !(word & ATOMIC)
		}
	:: true
	fi;
#endif
	if
	:: !exit_request[me] && plain -> /* marklock_fast_exit() */
		d_step { assert(HOLDER(word) == me); unlock_buffered[me] = true; plain = false }
	:: !exit_request[me] && record[me] -> clear_buffered[me] = true
	:: else -> /* marklock_slow_exit() or ml_release(): any quiet hold may be the last */
		atomic {
			assert(NAMES(me));
			must_wake = (word & CONTENDED) != 0;
			plain = false;
			if
			:: word = word & (HASHED | LEASED | INFLATED | (must_wake -> HANDOFF : 0))
			:: !must_wake -> word = word & (HASHED | LEASED)
			fi
		};
		clear_buffered[me] = record[me] /* retire_record() */
	fi;
	take_exit_request();

wake_up:
	if
	:: atomic { must_wake -> must_wake = false }; wake()
	:: else
	fi;
	goto enter;
done:
}

#ifdef HASH
/* hash_slowly(), by a thread that does not hold the lock. */
proctype hasher()
{
	byte me = 0;
	short seen;
	bool ok;

	do
	:: seen = word;
#ifdef REVOCATIONS
		if /* ml_unbias() */
		:: seen & REVOKED -> settle()
#ifdef LEASE
		:: seen == LEASED -> revoke()
#endif
		:: else -> ok = true
		fi;
#else
		ok = true;
#endif
		if
		:: ok -> d_step { cas_word(seen | HASHED | (HOLDER(seen) -> INFLATED : 0)) }
		:: else
		fi;
		if
		:: ok -> break
		:: else
		fi
	od;
	hash_given = true;
	if
	:: HOLDER(seen) && !(seen & INFLATED) -> exit_request[HOLDER(seen)] = true /* ml_inflate_word() */
	:: else
	fi
}
#endif

#ifdef KICK
proctype kicker()
{
	bool ok;

	kick(KICK)
}
#endif

proctype memory(byte t)
{
end:	do
	:: d_step { unlock_buffered[t] || clear_buffered[t] -> fence(t) }
	od
}

init
{
	byte t;

	atomic {
#ifdef BIAS
		word = 1 | REVOKED;
		record[1] = true;
#else
		word = 1;
#endif
		for (t : 1 .. THREADS) {
			run memory(t);
			run thread(t, (t == 1 -> AGAIN : ROUNDS))
		};
#ifdef KICK
		run kicker();
#endif
#ifdef HASH
		run hasher()
#endif
	};
	timeout;
	assert(!hash_given || (word & HASHED))
}
