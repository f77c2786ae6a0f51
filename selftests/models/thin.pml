/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The exit by plain store against inflation, hashing and contenders, under x86 store buffers:
 * never two holders, no lost hash, and no lost wake-up. There is no watchdog, so a lost
 * wake-up leaves a thread asleep for good, which Spin reports as an invalid end state.
 *
 * Thread 1 begins as the holder and then enters AGAIN more times. The others enter ROUNDS times.
 * Clocks and spin policy are free choices. A holder's releasing stores are buffered until its
 * next locked instruction.
 *
 * Options:
 *	MODULE		the module chooses the successor; otherwise futexes
 *	TIMED=t		thread t has a deadline
 *	STARVE=t	thread t can await its timeslice, starve and set HANDOFF
 *	HASH		one more thread hashes the lock
 *	BIAS		the first hold is a bias that has just been revoked
 *	NO_BARRIER	the domain has none, and so no module and no bias: a contender looks again
 *			after a short sleep, which outlasts the stores that were in flight
 *	TIMESLICE	a thread that gets the lock from the queue may wake a successor at once, and
 *			any holder may end a timeslice by setting HANDOFF itself
 *	KICK=t		thread t is kicked once, at any time, as by undefer() or call_partner()
 *
 * Broken variants:
 *	NO_HANDSHAKE	request_wake() runs no barrier
 *	NO_SECOND_LOOK	with NO_BARRIER, await_release_in_flight() leaves the sleep long
 *	NO_PASS_ON	ml_take() does not set CONTENDED for a thread that has been queued
 *	SILENT_TIMEOUT	ml_withdraw() wakes nobody for a thread that has been queued
 *	WIDE_EXIT	the inline exit stores all 64 bits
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

/* The word. With no holder it is unlocked, unless INFLATED. With neither mode bit it is PLAIN. */
#define HOLDER(w)	((w) & 7)
#define INFLATED	8
#define CONTENDED	16
#define HANDOFF		32
#define REVOKED		64
#define ATOMIC		128
#define HASHED		256
#define WITH(w, low)	((w) & HASHED | (low)) /* ml_word_with() */

/* slot->state */
#define ENTERING	1
#define PARKED		2
#define SUCCESSOR		4

#define NEVER		255

#ifdef NO_BARRIER
#define LONG_SLEEP	(!second_look)
#else
#define LONG_SLEEP	true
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

/* ml_queue_summarize(), a slot at a time. Sets ok if a contender older than the caller has @role. */
inline find_older(role)
{
	atomic { ok = false; t = 1 };
	do
	:: d_step { t <= THREADS && !ok ->
		ok = t != me && (state[t] & (role)) && (!queued || ticket[t] < ticket[me]);
		t = t + (t + 1 == me -> 2 : 1) }
	:: atomic { t > THREADS || ok -> t = 0; break }
	od
}

/* mark_successor() */
inline mark_successor()
{
	d_step {
		if
		:: unchanged[me] == sleeper -> set_state(sleeper, ENTERING | SUCCESSOR)
		:: else
		fi
	}
}

/* ml_kick() */
inline kick(k)
{
	d_step { ok = (state[k] & (PARKED | SUCCESSOR)) != 0; set_state(k, state[k] & ~PARKED) };
	d_step { asleep[k] = asleep[k] && !ok; ok = false }
}

/* wake_sleeper(). Sets ok if it was asleep. */
inline wake_sleeper()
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
	:: atomic { ok && asleep[sleeper] -> asleep[sleeper] = false }; /* unpark() */
		mark_successor()
	:: atomic { !(ok && asleep[sleeper]) -> ok = false; sleeper = 0; unchanged[me] = 0 }
	fi
}

/* ml_wake() */
inline wake()
{
	d_step { fence(me); t = (me == 1 -> 2 : 1) };
	do
	:: d_step { t <= THREADS -> /* ml_queue_summarize() */
		successor = successor || (state[t] & SUCCESSOR);
		if
		:: (state[t] & PARKED) && (!sleeper || ticket[t] < sleeper_ticket) ->
			sleeper = t;
			sleeper_ticket = ticket[t];
			unchanged[me] = t
		:: else
		fi;
		t = t + (t + 1 == me -> 2 : 1) }
	:: t > THREADS && (successor || !sleeper) -> break
	:: t > THREADS && !successor && sleeper ->
#ifdef MODULE
		d_step { /* ml_monitor_wake_successor() */
			t = 0;
			for (i : 1 .. THREADS) {
				t = (asleep[i] && (!t || ticket[i] < ticket[t]) -> i : t)
			};
			asleep[t] = false
		};
		if
		:: t == sleeper -> mark_successor(); break
		:: t && t != sleeper -> kick(t); break
		:: else
		fi;
#endif
		wake_sleeper();
		if
		:: ok -> break
		:: atomic { !ok -> t = (me == 1 -> 2 : 1) }
		fi
	od;
	atomic { t = 0; ok = false; successor = false; sleeper = 0; sleeper_ticket = 0; unchanged[me] = 0 }
}

/* take_exit_request() */
inline take_exit_request()
{
	if
	:: exit_request[me] -> d_step { fence(me); exit_request[me] = false; must_wake = true }
	:: else
	fi
}

/* ml_revoked_settle(). Sets ok if the former owner still holds the lock. */
inline settle()
{
	ok = HOLDER(seen) != me && record[HOLDER(seen)];
	if
	:: !ok && HOLDER(seen) != me ->
		d_step { fence(HOLDER(seen)) };
		ok = record[HOLDER(seen)]
	:: else
	fi;
	if
	:: !ok -> d_step { cas_word(seen & (HASHED | INFLATED | CONTENDED)); ok = false }
	:: else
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
#ifdef BIAS
		:: seen & REVOKED ->
			settle();
			if
			:: ok -> break
			:: else
			fi
#endif
		:: HOLDER(seen) && !(seen & REVOKED) -> break
		:: !HOLDER(seen) ->
#if STARVE || defined(TIMESLICE)
			if
			:: (seen & HANDOFF) && !takes_handoff -> /* may_take_handoff() */
				find_older(255);
				if
				:: ok -> break
				:: else
				fi
			:: else
			fi;
#endif
			atomic {
				cas_word(WITH(seen, me | seen & CONTENDED | PASS_ON |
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
	:: ok && !(seen & ATOMIC) -> exit_request[HOLDER(seen)] = true
	:: else
	fi
}

/* request_wake(). Sets ok if the caller may sleep. */
inline request_wake()
{
	if
	:: !HOLDER(seen) -> ok = true
	:: else ->
#ifdef NO_BARRIER
		armed = (seen & CONTENDED) && !woken && stalled;
#endif
		flag_holder();
#ifdef NO_BARRIER
		d_step { /* await_release_in_flight() */
#ifndef NO_SECOND_LOOK
			if
			:: ok && !(seen & ATOMIC) && !armed ->
				second_look = true;
				in_flight[me] = in_flight[me] |
						unlock_buffered[HOLDER(seen)] << HOLDER(seen)
			:: else
			fi;
#endif
			armed = false
		};
#elif !defined(NO_HANDSHAKE)
		if
		:: ok && !(seen & ATOMIC) -> d_step { fence(HOLDER(seen)) }
		:: else
		fi;
#endif
#ifdef BIAS
		if
		:: ok && (seen & REVOKED) -> settle()
		:: else
		fi;
#endif
		d_step { ok = ok && word == seen; seen = 0 }
	fi
}

/* publish(). Sets ok if the old state was PARKED. */
inline publish(role)
{
	if
	:: !queued -> /* ml_queue_join() */
		d_step { last_ticket++; ticket[me] = last_ticket };
		d_step { set_state(me, ENTERING); queued = true }
	:: queued /* an else would also defer to the options around this inline */
	fi;
	d_step { ok = (state[me] & PARKED) != 0; set_state(me, ENTERING | role) }
}

#ifdef NO_BARRIER
/* How ml_sleep_in_queue() decides, with clear_successors(). Sets ok if the caller need not look. */
inline judge_queue()
{
	atomic { oldest = NEVER; t = (me == 1 -> 2 : 1) };
	do /* ml_queue_summarize() */
	:: d_step { t <= THREADS ->
		oldest = ((state[t] & (PARKED | SUCCESSOR)) && ticket[t] < oldest -> ticket[t] : oldest);
		t = t + (t + 1 == me -> 2 : 1) }
	:: atomic { t > THREADS ->
		stalled = timed_out && (oldest > ticket[me] || oldest == ticket_ahead);
		takes_handoff = takes_handoff || stalled;
		ok = !stalled && oldest < ticket[me] && !woken;
		t = (stalled -> (me == 1 -> 2 : 1) : NEVER);
		break }
	od;
	do
	:: d_step { t <= THREADS ->
		if
		:: state[t] & SUCCESSOR -> set_state(t, state[t] & ~SUCCESSOR)
		:: else
		fi;
		t = t + (t + 1 == me -> 2 : 1) }
	:: atomic { t > THREADS -> t = 0; break }
	od
}
#endif

inline become_successor()
{
	publish(SUCCESSOR);
	atomic { woken = true; takes_handoff = true; ok = false; seen = 0 }
}

inline queue_leave()
{
	d_step { set_state(me, 0); ticket[me] = 0 }
}

inline forget()
{
#ifdef NO_BARRIER
	second_look = false; timed_out = false; stalled = false; oldest = 0; ticket_ahead = 0;
	in_flight[me] = 0;
#endif
	seen = 0; ok = false; queued = false; takes_handoff = false;
	woken = false; starving = false; first = false
}

proctype thread(byte me; byte rounds)
{
	short seen;
	byte t, sleeper, sleeper_ticket;
	bool ok, successor, must_wake, first;
	bool plain;				/* the record is of KIND_PLAIN */
	bool queued, takes_handoff;			/* struct ml_op */
	bool woken, starving;			/* struct contention */
#ifdef NO_BARRIER
	bool second_look;			/* its timeout is ML_SECOND_LOOK */
	bool timed_out, stalled, armed;
	byte oldest, ticket_ahead;
#endif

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
	:: publish(PARKED);
		if
		:: !first && !ok -> break
		:: else -> first = false
		fi;
#ifdef NO_BARRIER
		judge_queue();
#else
		if
		:: woken -> ok = false
		:: else -> find_older(PARKED | SUCCESSOR)
		fi;
#endif
		if
		:: !ok -> attempt(); request_wake()
		:: else
		fi;
		if
		:: ok ->
			/* ml_park(). Whoever else changes the state clears PARKED. */
			d_step {
#ifdef NO_BARRIER
				ticket_ahead = (second_look -> oldest : 0);
				oldest = 0; timed_out = false; stalled = false;
#endif
				woken = false; ok = false; seen = 0;
				asleep[me] = (state[me] & PARKED) != 0
			};
			if
#ifdef NO_BARRIER
			:: atomic { asleep[me] && second_look && !in_flight[me] -> asleep[me] = false };
				if
				:: atomic { state[me] & PARKED -> second_look = false; timed_out = true }
				:: !(state[me] & PARKED) -> break
				fi
#endif
			:: !asleep[me] -> break
			:: atomic { me == TIMED -> asleep[me] = false }; goto give_up
			:: me == TIMED && LONG_SLEEP -> !asleep[me]; break /* its deadline is far off */
			fi
		:: else
		fi
	od;
#ifdef NO_BARRIER
	atomic { timed_out = false; stalled = false; oldest = 0; ticket_ahead = 0 };
#endif
	if
	:: me == TIMED -> goto give_up
	:: become_successor(); goto stay_awake
	fi;

give_up: /* the end of ml_contend(), then ml_withdraw() */
#if TIMED
	attempt();
	atomic { /* ml_cancel_handoff() */
		word = (starving -> word & ~HANDOFF : word);
		seen = 0
	};
	queue_leave();
	take_exit_request();
#ifndef SILENT_TIMEOUT
	must_wake = must_wake || queued;
#endif
	d_step { forget() };
#endif
	goto wake_up;

acquired:
#ifdef TIMESLICE
	if
	:: queued -> queue_leave(); atomic { seen = 0; ok = false }; wake() /* begin_turn() */
	:: true
	fi;
#endif
	atomic { set_state(me, 0); ticket[me] = 0; forget() }; /* ml_queue_leave() */

exit:	/* A second holder would have changed the word, or be about to have it changed. */
	assert(HOLDER(word) == me);
#ifdef TIMESLICE
	if /* ml_timeslice_look(), whose contender may have left since */
	:: d_step {
			fence(me);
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
			assert(HOLDER(word) == me);
			must_wake = (word & CONTENDED) != 0;
			plain = false;
			if
			:: word = word & (HASHED | INFLATED | (must_wake -> HANDOFF : 0))
			:: !must_wake -> word = word & HASHED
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
#ifdef BIAS
		if
		:: seen & REVOKED -> settle() /* ml_unbias() */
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
