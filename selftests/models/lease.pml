/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One lock that is leased and revoked for ever, under x86 store buffers. A lease is a bias that can
 * come back, and so can each word that a delayed thread is about to swap.
 *
 *  - Never two holders.
 *  - The holder after one that died inside is told.
 *  - A count of settlers is never too low.
 *
 * Only records are buffered. Streaks are a free choice. The class of leases never changes, so bias.pml
 * has nothing to add. thin.pml and wait.pml have the sleepers. Search with pan -E.
 *
 * Options:
 *	LESSEES=n	only the first n threads take leases
 *	DEATH		any one thread may die at any step, and its slot is then cleared
 *	MOVED		the lock is a mutex of the preload's, and a copy of one that was leased to thread 1
 *
 * Broken variants:
 *	NO_GUARD	ml_lease_take() ignores the settlers
 *	NO_SECOND_LOOK	settle_against() does not read the word again
 *	COUNT_FIRST	a thread reads its settlers before the word; this takes three threads
 *	EARLY_END	a settler leaves the count before its swap
 *	NO_HANDSHAKE	settle_against() runs no barrier
 *	LATE_RECORD	with DEATH, ml_lease_take() stores the record after its swap
 *	LATE_CLEAR	with DEATH, ml_settling_end() lowers the count first
 *	BARE_MOVE	with MOVED, drop_copied_bias() is not counted among the settlers
 */
#ifndef THREADS
#define THREADS 2
#endif
#ifndef LESSEES
#define LESSEES THREADS
#endif
#ifndef DEPTH
#define DEPTH 3 /* of a store buffer */
#endif

/* The word. A holder that has died leaves it ABANDONED. */
#define UNLOCKED	0
#define THIN		1
#define LEASED		2
#define REVOKED		3
#define ABANDONED	4
#define WORD(tag, thread) ((tag) | (thread) << 3)
#define TAG(w)		((w) & 7)
#define OWNER(w)	((w) >> 3)

#ifdef MOVED
byte word = WORD(LEASED, 1);
bool at_home;
#else
byte word = UNLOCKED;
#endif
bool record[THREADS + 1];	/* of KIND_BIASED, in memory */
byte buffer[THREADS + 1];	/* the values on their way, oldest lowest */
byte buffered[THREADS + 1];
byte settlers[THREADS + 1], settling[THREADS + 1];
byte dead;

/* For the assertions only. */
byte inside;
bool torn;

inline flush_one(t)
{
	record[t] = buffer[t] & 1;
	buffer[t] = buffer[t] >> 1;
	buffered[t]--
}

inline fence(t)
{
	record[t] = (buffered[t] -> buffer[t] >> (buffered[t] - 1) : record[t]);
	buffer[t] = 0;
	buffered[t] = 0
}

inline store(value)
{
	d_step {
		if
		:: buffered[me] == DEPTH -> flush_one(me)
		:: else
		fi;
		buffer[me] = buffer[me] | value << buffered[me];
		buffered[me]++
	}
}

inline cas_word(new)
{
	d_step { fence(me); ok = word == w; word = (ok -> (new) : word); w = 0 }
}

inline critical_section()
{
	d_step { assert(!inside && !torn); inside = me; ok = false };
	inside = 0
}

inline thin_hold()
{
	critical_section();
	d_step { assert(word == WORD(THIN, me)); word = UNLOCKED }
}

/* The exit is marklock_fast_exit(), or ml_release() after an exit request, which can always come. */
inline leased_hold()
{
	if
	:: true
	:: d_step { word == WORD(LEASED, me) -> fence(me); word = WORD(REVOKED, me) } /* to wait or hash */
	fi;
	critical_section();
	if
	:: true
	:: d_step { word == WORD(REVOKED, me) -> fence(me); word = UNLOCKED }
	fi;
	store(0)
}

/* enter_unlocked() and ml_lease_take(). Sets ok if the caller holds a new lease. */
inline take_lease()
{
#ifdef COUNT_FIRST
	!settlers[me];
	ok = word == UNLOCKED;
#else
	word == UNLOCKED;
#ifdef NO_GUARD
	ok = true;
#else
	ok = !settlers[me];
#endif
#endif
	if
	:: ok ->
#ifdef LATE_RECORD
		cas_word(WORD(LEASED, me));
		store(1);
#else
		store(1);
		cas_word(WORD(LEASED, me));
#endif
		if
		:: !ok -> store(0)
		:: else
		fi
	:: else
	fi
}

/* ml_settling_begin() */
inline settling_begin()
{
	d_step { fence(me); owner = OWNER(w); settlers[owner]++ };
	settling[me] = owner
}

/* ml_settling_end(), for the thread t. */
inline settling_end(t)
{
#ifdef LATE_CLEAR
	d_step { assert(settlers[settling[t]]); settlers[settling[t]]-- };
	d_step { settling[t] = 0; owner = 0 }
#else
	settling[t] = 0;
	d_step { assert(settlers[owner]); settlers[owner]--; owner = 0 }
#endif
}

/* settle_against(). The first look at the record, before it, only saves all this. */
inline settle_against()
{
	settling_begin();
#ifdef NO_SECOND_LOOK
	ok = true;
#else
	ok = word == w;
#endif
	if
	:: ok ->
#ifndef NO_HANDSHAKE
		d_step { fence(owner) };
#endif
		ok = !record[owner]
	:: else
	fi;
#ifdef EARLY_END
	settling_end(me);
#endif
	if
	:: ok -> cas_word(UNLOCKED)
	:: else
	fi;
#ifndef EARLY_END
	settling_end(me);
#endif
	skip
}

#ifdef MOVED
/* hold_make_home() */
inline make_home()
{
	do
	:: w = word;
		if
		:: at_home -> break
		:: !at_home && TAG(w) == LEASED -> /* drop_copied_bias() */
#ifndef BARE_MOVE
			settling_begin();
#endif
			if
			:: !at_home -> cas_word(UNLOCKED)
			:: else
			fi;
#ifndef BARE_MOVE
			settling_end(me)
#endif
		:: !at_home && TAG(w) != LEASED -> at_home = true; break
		fi
	od;
	atomic { w = 0; ok = false }
}
#endif

proctype thread(byte me) provided (dead != _pid)
{
	byte w, owner;
	bool ok;

#ifdef MOVED
	make_home();
#endif
	do
	:: me <= LESSEES -> store(1); /* marklock_claim(), whose hint may be out of date */
		if
		:: word == WORD(LEASED, me) -> leased_hold()
		:: else -> store(0)
		fi
	:: me <= LESSEES -> take_lease();
		if
		:: ok -> leased_hold()
		:: else
		fi
	:: d_step { word == UNLOCKED || word == ABANDONED -> /* ml_take() */
			fence(me);
			torn = torn && word != ABANDONED;
			word = WORD(THIN, me) };
		thin_hold()
	:: d_step { TAG(word) == LEASED -> /* ml_bias_revoke(), which is right whenever it succeeds */
			fence(me);
			word = WORD(REVOKED, OWNER(word)) }
	:: d_step { TAG(word) == REVOKED -> w = word }; /* ml_revoked_settle() */
		if
		:: OWNER(w) == me -> cas_word(UNLOCKED)
		:: else -> settle_against()
		fi;
		atomic { w = 0; ok = false }
#ifdef DEATH
	:: d_step { dead && (word == WORD(THIN, dead) || /* recover() */
			     (word == WORD(REVOKED, dead) && record[dead])) ->
			fence(me);
			word = ABANDONED }
#endif
	od
}

#ifdef DEATH
proctype death()
{
	byte t, owner;

	atomic { select(t : 1 .. THREADS) };
	d_step {
		dead = t;
		fence(t);
		torn = inside == t;
		inside = (torn -> 0 : inside);
		owner = settling[t]
	};
	if
	:: owner -> settling_end(t) /* occupy(), by the slot's next thread */
	:: else
	fi
}
#endif

proctype memory(byte t)
{
	do
	:: d_step { buffered[t] -> flush_one(t) }
	od
}

init
{
	byte t;

	atomic {
		for (t : 1 .. THREADS) {
			run thread(t) /* its _pid is its slot */
		};
		for (t : 1 .. THREADS) {
			run memory(t)
		};
#ifdef DEATH
		run death()
#endif
	}
}
