/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The preload's reader-writer lock: lib/preload/phase.c, gate.c and rwlock.c. No writer is beside
 * anybody else, and nobody sleeps for ever. A record's last store can wait in a store buffer.
 *
 * Options:
 *	THREADS=n	2 or 3
 *	ROUNDS=n	operations of each thread: 2
 *	WRITERS_FIRST	the kind that keeps new readers behind a waiting writer
 *	STRANGER	another thread may end a read hold, which leaves its record stale
 *	GIVE_UP		thread 1 may time out as a writer
 *
 * Broken variants:
 *	NO_HANDSHAKE	the claimant runs none
 *	NO_BELL		a reader that leaves by its record wakes nobody
 *	NO_SECOND_LOOK	a reader does not check that its record has escaped a wipe
 */
#ifndef THREADS
#define THREADS 2
#endif
#ifndef ROUNDS
#define ROUNDS 2
#endif

#define WRITING		1
#define CLAIMED		2
#define RECORDS		4
#define OPENING		8
#define READERS_SLEEP	16
#define CLAIMANT_SLEEPS 32
#define WRITERS_SLEEP	64
#define ON_THE_BELL	128

#define CLOSED 0
#define OPEN   1
#define SHUT   2

byte flags, queued, word;
short count;
bit closing, armed, rung;
bit record[4];
byte buffer[4], asleep[4];
byte readers, writers;

#define FLUSH(t) record[t] = (buffer[t] -> buffer[t] - 1 : record[t]); buffer[t] = 0
#define WAKE(t, group) asleep[t] = (asleep[t] & (group) -> 0 : asleep[t])
#define CLAIM	 flags = flags | CLAIMED | (count || flags & RECORDS -> 0 : WRITING)
#ifdef WRITERS_FIRST
#define BARRED	   (!(flags & WRITING) && (flags & CLAIMED || queued))
#define TO_READERS !queued
#else
#define BARRED	   false
#define TO_READERS true
#endif

inline store(value) { d_step { FLUSH(me); buffer[me] = value + 1 } }

inline wake_all(group)
{
	d_step { WAKE(1, group); WAKE(2, group); WAKE(3, group) }
}

/* swap_and_wake(), for the flags that the swap has @cleared */
inline wake_cleared()
{
	wake_all(cleared & (READERS_SLEEP | CLAIMANT_SLEEPS));
	atomic {
		if
		:: cleared & WRITERS_SLEEP && asleep[1] == WRITERS_SLEEP -> asleep[1] = 0
		:: cleared & WRITERS_SLEEP && asleep[2] == WRITERS_SLEEP -> asleep[2] = 0
		:: cleared & WRITERS_SLEEP && asleep[3] == WRITERS_SLEEP -> asleep[3] = 0
		:: else
		fi;
		cleared = 0
	}
}

/* The rest of sleep_as(), whose swap has left the futex at @seen and @seen_queued. */
#define SET(flag) FLUSH(me); flags = flags | flag; seen = flags; seen_queued = queued
inline sleep_as(flag)
{
	d_step {
		asleep[me] = (flags == seen && queued == seen_queued -> flag : 0);
		seen = 0;
		seen_queued = 0
	};
	if
	:: !asleep[me]
#ifdef GIVE_UP
	:: d_step { me == 1 && flag != READERS_SLEEP && asleep[me] -> asleep[me] = 0; late = 1 }
#endif
	fi
}

/* gate_ring() */
inline ring()
{
	d_step { FLUSH(me); seen = armed; rung = rung || armed; armed = 0 };
	if
	:: seen -> seen = 0; wake_all(ON_THE_BELL)
	:: else
	fi
}

/* clear_record() */
inline clear_record()
{
	store(0);
#ifndef NO_BELL
	if
	:: closing -> ring()
	:: else
	fi
#endif
}

/* wipe_records() */
inline wipe()
{
	for (other : 1 .. THREADS) { record[other] = 0 };
	other = 0
}

/* unclaim() */
inline unclaim()
{
	cleared = flags & (CLAIMANT_SLEEPS | WRITERS_SLEEP | (TO_READERS -> READERS_SLEEP : 0));
	flags = flags & ~(CLAIMED | cleared | (TO_READERS -> WRITING : 0))
}

/* settle(), which sets @ok */
inline settle()
{
	do
	:: d_step { seen = flags; seen_count = count; seen_queued = queued };
		if
		:: seen & OPENING -> ok = 0; break
		:: else
		fi;
		d_step { FLUSH(me); other = word; word = CLOSED };
		if
		:: other -> was = other;
#ifndef NO_HANDSHAKE
			d_step { FLUSH(1); FLUSH(2); FLUSH(3) }
#endif
		:: else
		fi;
		records = 0;
		for (other : 1 .. THREADS) { records = records + record[other] };
		if
		:: records && records + seen_count > 0 -> ok = 0; break
		:: else
		fi;
		d_step {
			ok = flags == seen && count == seen_count && queued == seen_queued;
			if
			:: ok && records + count <= 0 -> flags = flags & ~RECORDS | WRITING; count = 0
			:: ok && records + count > 0 -> flags = flags & ~RECORDS
			:: else
			fi
		};
		if
		:: ok && records -> wipe(); break
		:: ok && !records -> break
		:: else
		fi
	od;
	skip;
	d_step { seen = 0; seen_count = 0; seen_queued = 0; records = 0; other = 0 }
}

proctype thread(byte me)
{
	byte rounds = ROUNDS, seen, seen_queued, cleared, other, records, was;
	short seen_count;
	bit ok, late;

again:	skip;
	d_step { ok = 0; late = 0; was = 0 };
	if
	:: rounds -> rounds--
	:: rounds -> rounds--; goto write
	:: else -> d_step { FLUSH(me) }; goto done
	fi;

	/* read_by_record() */
	if
	:: word == OPEN && !buffer[me] && !record[me] || word == OPEN && buffer[me] == 1 ->
		store(1);
		if
		:: word == OPEN ->
#ifdef NO_SECOND_LOOK
			goto reading
#else
			if
			:: buffer[me] || record[me] -> goto reading
			:: else
			fi
#endif
		:: else
		fi;
		clear_record()
	:: else
	fi;

	/* phase_read() */
	do
	:: d_step { BARRED -> SET(READERS_SLEEP) }; sleep_as(READERS_SLEEP)
	:: d_step { !BARRED -> FLUSH(me); count++ }; break
	od;
	skip;
	do
	:: d_step { flags & WRITING -> SET(READERS_SLEEP) }; sleep_as(READERS_SLEEP)
	:: !(flags & WRITING) -> break
	od;
	skip;

	/* gate_open() */
	if
	:: d_step { !flags && !queued -> flags = OPENING };
		word = CLOSED;
		wipe();
		d_step {
			ok = !(flags & CLAIMED);
			flags = (ok -> flags | RECORDS : flags & ~OPENING)
		};
		if
		:: ok -> word = OPEN;
			d_step { flags = flags & ~OPENING; ok = (flags & CLAIMED) != 0 };
			if
			:: ok -> ring()
			:: else
			fi
		:: else
		fi
	:: skip
	fi;

reading: skip;
	d_step { assert(!writers); readers++ };
	readers--;
	if
	:: flags & RECORDS && (buffer[me] == 2 || !buffer[me] && record[me]) -> clear_record()
#ifdef STRANGER
	:: d_step { FLUSH(me) }; goto count_down
#endif
	:: else -> goto count_down
	fi;
	goto again;

count_down: /* phase_end_read() */
	if
	:: flags & RECORDS && count < 1 -> word = SHUT
	:: else
	fi;
	d_step {
		FLUSH(me);
		assert(flags & RECORDS || count > 0 && !(flags & WRITING));
		if
		:: count == 1 && (flags & (CLAIMED | RECORDS)) == CLAIMED ->
			cleared = flags & CLAIMANT_SLEEPS;
			flags = flags & ~cleared | WRITING
		:: else
		fi;
		count--;
		ok = count < 0 && flags & CLAIMED
	};
	wake_cleared();
	if
	:: ok -> ring()
	:: else
	fi;
	goto again;

write:	skip; /* claim() */
	if
	:: d_step { !(flags & CLAIMED) -> FLUSH(me); CLAIM }
	:: d_step { flags & CLAIMED -> FLUSH(me); queued++ };
		do
		:: d_step { flags & CLAIMED && !late -> SET(WRITERS_SLEEP) }; sleep_as(WRITERS_SLEEP)
		:: d_step {
				!(flags & CLAIMED) || late;
				queued--;
				flags = (queued -> flags | WRITERS_SLEEP : flags & ~WRITERS_SLEEP);
				ok = !(flags & CLAIMED);
				if
				:: ok -> CLAIM
				:: else
				fi
			};
			if
			:: ok -> break
			:: else -> goto again
			fi
		od
	fi;

	if
	:: flags & RECORDS -> /* gate_close() */
		closing = 1;
		settle();
		do
		:: ok || late -> break
		:: else ->
			d_step { armed = 1; rung = 0 };
			settle();
			if
			:: ok
			:: else ->
				asleep[me] = (rung -> 0 : ON_THE_BELL);
				if
				:: !asleep[me]
#ifdef GIVE_UP
				:: d_step { me == 1 && asleep[me] -> asleep[me] = 0; late = 1 }
#endif
				fi
			fi
		od;
		skip;
		closing = 0;
		if
		:: !ok && was -> word = was
		:: else
		fi
	:: else
	fi;

	/* await_readers() */
	do
	:: flags & WRITING -> break
	:: d_step { !(flags & WRITING) && late -> unclaim() }; wake_cleared(); goto again
	:: d_step { !(flags & WRITING) && !late -> SET(CLAIMANT_SLEEPS) }; sleep_as(CLAIMANT_SLEEPS)
	od;
	skip;

	d_step { assert(!writers && !readers); writers++ };
	writers--;
	d_step { unclaim() };
	wake_cleared();
	goto again;
done:	skip
}

/* Stores reach memory at any time. */
proctype memory()
{
end:	do
	:: d_step { buffer[1] -> FLUSH(1) }
	:: d_step { buffer[2] -> FLUSH(2) }
	:: d_step { buffer[3] -> FLUSH(3) }
	od
}

init
{
	atomic {
		run memory();
		run thread(1);
		run thread(2);
#if THREADS > 2
		run thread(3)
#endif
	}
}
