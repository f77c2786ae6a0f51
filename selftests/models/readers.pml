/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Readers and writers of one lock: lib/state/share.c, lib/domain/readers.c and lib/contend/drain.c.
 * No writer is beside anybody else, and nobody sleeps for ever. A wake-up goes to any one sleeper.
 * A record's last store can wait in its thread's store buffer.
 *
 * Options:
 *	THREADS=n	2
 *	ROUNDS=n	operations of each thread: 2
 *	START=n		the word begins open with this trust, and not free
 *	UNLIST		a writer may unlist idle readers, and go on with that after its exit
 *	TURN		readers may upgrade, and holders downgrade
 *	GIVE_UP		a writer may stop waiting for readers
 *	DEATH		thread 1 may die as a reader, or while it waits for one
 *
 * Broken variants:
 *	NO_HANDSHAKE	a writer runs none for unfenced readers
 *	NO_FENCE	a listed reader runs no fence
 *	NO_FLAG		a reader does not look whether it is being unlisted
 *	LOW_TRUST	a writer that gives up, or its recoverer, opens the word with no trust
 *	NO_KICK		a contender keeps the wake-up that was for the writer
 *	NO_PASS_ON	a reader from the queue wakes nobody
 */
#ifndef THREADS
#define THREADS 2
#endif
#ifndef ROUNDS
#define ROUNDS 2
#endif

#define FREE	0
#define OPEN	1
#define CLOSING 2
#define HELD	3

#define LISTED	 0
#define UNLISTED 1
#define UNFENCED 2

/* The field is the trust of an open word, and else the holder. */
#define WORD(state, field) ((state) | (field) << 3)
#define CONTENDED	   4
#define STATE(w)	   ((w) & 3)
#define FIELD(w)	   ((w) >> 3)

#ifdef START
byte word = WORD(OPEN, START);
#else
byte word;
#endif
bit record[THREADS + 1], listed[THREADS + 1], unlisting[THREADS + 1];
bit request[THREADS + 1], parked[THREADS + 1], dead[THREADS + 1];
byte buffer[THREADS + 1]; /* 0, or the value for the record plus one */
byte readers, writers;

#define FLUSH(t) record[t] = (buffer[t] -> buffer[t] - 1 : record[t]); buffer[t] = 0
#define READS(t) (record[t] && !dead[t])

inline fence() { d_step { FLUSH(me) } }
inline store(value) { d_step { FLUSH(me); buffer[me] = value + 1 } }
inline swap(next) { d_step { FLUSH(me); ok = word == w; word = (ok -> next : word) } }

/* ml_wake() */
inline wake()
{
	fence();
	atomic {
		if
		:: me != 1 && parked[1] -> parked[1] = 0
		:: me != 2 && parked[2] -> parked[2] = 0
#if THREADS > 2
		:: me != 3 && parked[3] -> parked[3] = 0
#endif
		:: else
		fi
	}
}

/* marklock_clear_record() and ml_step_back() */
inline clear()
{
	store(0);
	if
	:: request[me] -> request[me] = 0; wake()
	:: else
	fi
}

inline die()
{
	atomic { FLUSH(me); dead[me] = 1; parked[me] = 0; wake() };
	goto done
}

/* ml_reader_list(), with what its callers make of the result */
inline list()
{
#ifndef NO_FENCE
	fence();
#endif
	if
#ifndef NO_FLAG
	:: unlisting[me] -> trust = (trust -> trust : UNLISTED)
#endif
	:: else ->
		if
		:: !listed[me] -> d_step { FLUSH(me); listed[me] = 1 }
		:: else
		fi
	fi
}

/* ml_sleep_in_queue(), and ml_holder_examine() within it */
inline contend()
{
	d_step { FLUSH(me); parked[me] = 1; queued = 1 };
	w = word;
	if
	:: STATE(w) < CLOSING
	:: STATE(w) == CLOSING && dead[FIELD(w)] ->
#ifdef LOW_TRUST
		swap(WORD(OPEN, LISTED) | CONTENDED)
#else
		swap(WORD(OPEN, UNFENCED) | CONTENDED)
#endif
	:: else ->
#ifndef NO_KICK
		parked[FIELD(w)] = (STATE(w) == CLOSING -> 0 : parked[FIELD(w)]);
#endif
		swap(w | CONTENDED);
		!ok || !parked[me]
	fi;
	parked[me] = 0
}

/* open_held() */
inline open_word()
{
	d_step { FLUSH(me); queued = queued || word & CONTENDED; word = WORD(OPEN, trust) }
}

/* ml_first_reader() */
inline handshake()
{
#ifndef NO_HANDSHAKE
	d_step {
		if
		:: trust == UNFENCED -> for (other : 1 .. THREADS) { FLUSH(other) }
		:: else
		fi
	};
#endif
	other = 0
}

/* ml_next_reader() */
inline next_reader()
{
	do
	:: other == THREADS -> other = 0; break
	:: else ->
		other++;
		if
		:: other != me && (trust != LISTED || listed[other]) ->
			if
			:: READS(other) -> break
			:: else
			fi
		:: else
		fi
	od
}

/* ml_closed() */
inline closed()
{
	d_step { word = word | HELD | (queued -> CONTENDED : 0); queued = 0; trust = 0 }
}

proctype thread(byte me)
{
	byte rounds = ROUNDS, w, trust, other;
	bit ok, queued;

again:	skip;
	d_step { w = 0; trust = 0; other = 0; ok = 0; queued = 0 };
	if
	:: rounds -> rounds--; goto read
	:: rounds -> rounds--; goto write
	:: else -> fence(); goto done
	fi;

read:	skip; /* marklock_fast_enter_shared() */
	store(1);
	if
	:: word == WORD(OPEN, UNFENCED) -> goto reading
	:: else
	fi;
	do
	:: w = word;
		if
		:: STATE(w) < CLOSING -> /* ml_read_free() */
			store(1);
			trust = FIELD(w);
			list();
			if
			:: trust < UNFENCED -> trust++
			:: skip
			fi;
			if
			:: WORD(OPEN, trust) == w -> ok = word == w
			:: else -> swap(WORD(OPEN, trust))
			fi;
			if
			:: ok -> break
			:: else -> clear()
			fi
		:: else -> clear(); contend()
		fi
	od;
#ifndef NO_PASS_ON
	if
	:: queued || w & CONTENDED -> wake()
	:: else
	fi;
#endif

reading:	skip;
	d_step { assert(!writers); readers++; w = 0; trust = 0; ok = 0; queued = 0 };
	if
	:: readers--; clear(); goto again
#ifdef DEATH
	:: me == 1 -> readers--; die()
#endif
#ifdef TURN
	:: rounds -> /* ml_upgrade() */
		rounds--;
		w = word;
		if
		:: STATE(w) == OPEN -> trust = FIELD(w); swap(WORD(CLOSING, me) | w & CONTENDED)
		:: else
		fi;
		if
		:: ok ->
			handshake();
			next_reader();
			if
			:: !other -> closed(); readers--; store(0); goto writing
			:: else -> list(); open_word(); wake()
			fi
		:: else
		fi;
		readers--;
		goto reading
#endif
	fi;

write:
	do
	:: w = word;
		if
		:: STATE(w) < CLOSING -> /* ml_take() */
			trust = FIELD(w);
			swap(WORD((STATE(w) == OPEN -> CLOSING : HELD), me) | w & CONTENDED |
			     (queued -> CONTENDED : 0));
			if
			:: ok -> break
			:: else
			fi
		:: else -> contend()
		fi
	od;
	if
	:: STATE(w) == FREE -> goto writing
	:: else -> w = 0
	fi;

	/* ml_drain() */
#ifdef DEATH
	if
	:: me == 1 -> die()
	:: skip
	fi;
#endif
	handshake();
	next_reader();
	do
	:: !other -> break
	:: other -> /* sleep_until_gone() */
		d_step { parked[me] = 1; queued = 1 };
		request[other] = 1;
		d_step { FLUSH(other) };
		if
		:: READS(other) ->
			if
			:: !parked[me]
#ifdef DEATH
			:: me == 1 -> die()
#endif
#ifdef GIVE_UP
			:: me == 1 -> /* ml_reopen() */
				parked[me] = 0;
#ifdef LOW_TRUST
				trust = LISTED;
#endif
				open_word();
				wake();
				goto again
#endif
			fi
		:: else -> parked[me] = 0; next_reader()
		fi
	od;
	closed();

writing:	skip;
	d_step { assert(!writers && !readers); writers++; w = 0; trust = 0; queued = 0 };
	writers--;
	if
	:: d_step { FLUSH(me); queued = (word & CONTENDED) != 0; word = FREE };
		if
		:: queued -> wake()
		:: else
		fi
#ifdef TURN
	:: store(1); list(); open_word(); wake(); goto reading /* stay_as_reader() */
#endif
	fi;

#ifdef UNLIST
	/* unlist(). It may as well be for another lock of the same list. */
	other = me % THREADS + 1;
	if
	:: atomic { !unlisting[other] -> FLUSH(me); unlisting[other] = 1 };
		if
		:: !record[other] -> listed[other] = 0
		:: else
		fi;
		unlisting[other] = 0
	:: skip
	fi;
#endif
	goto again;
done:	skip
}

/* Stores reach memory at any time. */
proctype memory()
{
end:	do
	:: d_step { buffer[1] -> FLUSH(1) }
	:: d_step { buffer[2] -> FLUSH(2) }
#if THREADS > 2
	:: d_step { buffer[3] -> FLUSH(3) }
#endif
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
