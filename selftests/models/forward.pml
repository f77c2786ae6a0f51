/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Forwarding the notifies of dead waiters, as in lib/queue/reap.c. The first DEAD slots have died
 * with a notify each. The others wait, and at any time each may time out, get a notify of its own,
 * leave with the one that it has, or die. FORWARDERS threads reap.
 *
 * After every step, each notify is in exactly one place. So none is lost or doubled, however many
 * forwarders die or stop, and wherever. One is dropped only when no live thread waits.
 *
 * Each slot waits once, so its number names its wait and its state needs no counter.
 *
 * Dead threads never reach their ends, so search with pan -E.
 *
 * Broken variants:
 *	CLEAR_FIRST	ml_reap() clears the dead slot before the notify has gone anywhere
 *	NO_ACKNOWLEDGE	ml_queue_reset() clears FORWARDED without ml_forward_acknowledge()
 *	NO_SECOND_LOOK	forward() replaces forward_from without reading the state again
 */
#ifndef DEAD
#define DEAD 2
#endif
#ifndef SLOTS
#define SLOTS 4
#endif
#ifndef FORWARDERS
#define FORWARDERS 2
#endif

#define WAITING		1
#define NOTIFY_ONE	2
#define FORWARDED	4

byte state[SLOTS + 1], to[SLOTS + 1], from[SLOTS + 1];
bool alive[SLOTS + 1];
byte notifies = DEAD; /* given, and neither used nor dropped */

hidden byte i, count;

/* A slot has a notify unless a FORWARDED waiter has it already. */
inline check()
{
	count = 0;
	for (i : 1 .. SLOTS) {
		count = count + ((state[i] & NOTIFY_ONE) != 0);
		count = count - ((state[i] & FORWARDED) && (state[from[i]] & NOTIFY_ONE))
	};
	assert(count == notifies)
}

/* ml_forward_acknowledge() */
inline acknowledge(slot, seen)
{
	source = from[slot];
	d_step { source = (state[slot] == seen -> source : 0) };
	d_step {
		state[source] = (state[source] & NOTIFY_ONE -> 0 : state[source]);
		source = 0;
		check()
	}
}

proctype waiter(byte me) provided (alive[_pid + DEAD])
{
	byte old, source;

	if
	:: d_step { state[me] == WAITING -> state[me] = 0 }
	:: d_step { state[me] & NOTIFY_ONE -> old = state[me] }; /* ml_queue_reset() */
#ifndef NO_ACKNOWLEDGE
		if
		:: old & FORWARDED ->
			acknowledge(me, old)
		:: else
		fi;
#endif
		d_step { state[me] = 0; old = 0; notifies--; check() }
	fi
}

/* One notify of the ordinary kind, and one more death. */
proctype others()
{
	byte t;

	atomic {
		select(t : DEAD + 1 .. SLOTS);
		if
		:: state[t] == WAITING -> state[t] = NOTIFY_ONE; notifies++
		:: alive[t] = false
		fi;
		t = 0
	}
}

inline choose_waiter()
{
	w = DEAD + 1;
	do /* ml_first_waiter() */
	:: d_step { w <= SLOTS && !(alive[w] && state[w] == WAITING) -> w++ }
	:: w > SLOTS || (alive[w] && state[w] == WAITING) -> break
	od;
	atomic { to[dead] = (to[dead] == named -> (w <= SLOTS -> w : dead) : to[dead]); w = 0 }
}

inline forward()
{
	w = from[named];
	if
	:: state[w] & NOTIFY_ONE -> seen = 1
	:: else -> seen = 0
	fi;
	if
	:: seen && to[w] == named ->
		d_step { /* ml_notify_forward() */
			state[named] = (state[named] == WAITING -> NOTIFY_ONE | FORWARDED : state[named]);
			check()
		}
	:: else ->
		if
#ifndef NO_SECOND_LOOK
		:: state[named] != WAITING
		:: else ->
#else
		::
#endif
			d_step { from[named] = (from[named] == w -> dead : from[named]); check() }
		fi
	fi
}

inline step()
{
	named = to[dead];
	if
	:: named == dead ->
		d_step {
			for (i : 1 .. SLOTS) {
				assert(!(alive[i] && state[i] == WAITING))
			};
			notifies = notifies - (state[dead] != 0);
			state[dead] = 0;
			check()
		}
	:: named != dead && state[named] == WAITING -> forward()
	:: else ->
		seen = state[named];
		if
		:: seen & FORWARDED -> acknowledge(named, seen)
		:: else
		fi;
		if
		:: state[named] != seen
		:: else ->
			if
			:: !state[dead]
			:: else -> choose_waiter()
			fi
		fi
	fi;
	atomic { named = 0; seen = 0; w = 0 }
}

/* ml_reap(), for any dead slot that a scan meets. */
proctype forwarder()
{
	byte dead, named, seen, w, source;

	do
	:: atomic {
		if
		:: !alive[1] && (state[1] & NOTIFY_ONE) -> dead = 1
		:: !alive[2] && (state[2] & NOTIFY_ONE) -> dead = 2
		:: !alive[3] && (state[3] & NOTIFY_ONE) -> dead = 3
		:: !alive[SLOTS] && (state[SLOTS] & NOTIFY_ONE) -> dead = SLOTS
		fi;
		seen = state[dead]
	   };
#ifdef CLEAR_FIRST
		d_step { state[dead] = 0; check() };
#endif
		if
		:: seen & FORWARDED -> acknowledge(dead, seen)
		:: else
		fi;
		step();
		dead = 0
	od
}

init
{
	byte t;

	atomic {
		for (t : 1 .. SLOTS) {
			alive[t] = t > DEAD;
			state[t] = (alive[t] -> WAITING : NOTIFY_ONE);
			if
			:: alive[t] -> run waiter(t)
			:: else
			fi
		};
		for (t : 1 .. FORWARDERS) {
			run forwarder()
		};
		run others();
		t = 0
	}
}
