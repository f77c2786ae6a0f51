/* SPDX-License-Identifier: GPL-2.0 */
/*
 * One biased lock and its class, under x86 store buffers: never two holders.
 *
 * Threads enter, leave and drop the bias for ever. Meanwhile the class changes up to CHANGES
 * times, and a helper may finish any change. Only records and rebiasing flags are buffered: the
 * word and the prototype change by compare-and-swap, and a fence follows each store to a slot's
 * biases. Thin locking is left to thin.pml.
 *
 * With ROLES, for a smaller search, only thread 1 enters inline and only the others drop a bias.
 *
 * Broken variants:
 *	NO_TAKER_WAIT		a class opens without takers_done()
 *	WORD_FIRST		enter_own() loads the word before the prototype
 *	NO_FORGET		class_finish() leaves the slots' biases
 *	NO_SECOND_LOOK		ml_bias_remember() does not read the prototype again
 *	NO_BULK_HANDSHAKE	class_finish() runs no barrier
 *	NO_SETTLE_HANDSHAKE	ml_revoked_settle() runs no barrier
 *	NO_STAMP		ml_revoked_settle() in another domain does not check the stamp
 */
#ifndef THREADS
#define THREADS 2
#endif
#ifndef EPOCHS
#define EPOCHS 4
#endif
#ifndef CHANGES
#define CHANGES 5
#endif
#ifndef FINISHERS
#define FINISHERS 2
#endif
#ifndef DEPTH
#define DEPTH 4 /* of a store buffer; at most 4 */
#endif

#ifdef ROLES
#define MAY_INLINE	(me == 1)
#define MAY_DROP	(me != 1)
#else
#define MAY_INLINE	true
#define MAY_DROP	true
#endif

/* The word. Threads count from 1, so a bias to thread 0 is anonymous. */
#define BIASED		0
#define REVOKED		1
#define UNLOCKED	2
#define THIN		3
#define WORD(tag, thread, epoch) ((tag) | (thread) << 2 | (epoch) << 4)
#define TAG(w)		((w) & 3)
#define OWNER(w)	((w) >> 2 & 3)
#define EPOCH(w)	((w) >> 4)

/* The prototype: a phase, and the full count of changes. */
#define OPEN		0
#define REBIASING	1
#define REVOKING	2
#define CLOSED		3
#define PHASE(p)	((p) & 3)
#define COUNT(p)	((p) >> 2)
#define CHANGING(p)	(PHASE(p) == REBIASING || PHASE(p) == REVOKING)
#define VALID(w, p)	(PHASE(p) == OPEN && EPOCH(w) == COUNT(p) % EPOCHS) /* ml_bias_valid() */
#define MINE(p)		WORD(BIASED, me, COUNT(p) % EPOCHS)		    /* ml_word_biased() */

/* A slot. */
#define RECORD	1 /* has a record of KIND_BIASED */
#define TAKING	2 /* slot->rebiasing */

/* In a slot's biases, beside a word. */
#define NOTHING	255
#define ASKING	254

byte word = WORD(BIASED, 0, 0);
byte prototype = OPEN;
byte slot[THREADS + 1];		/* in memory */
byte latest[THREADS + 1];	/* as its own thread sees it */
byte buffer[THREADS + 1];	/* the values on their way, two bits each, oldest lowest */
byte buffered[THREADS + 1];
byte bias[THREADS + 1] = NOTHING;
byte holders;

inline flush_one(t)
{
	slot[t] = buffer[t] & 3;
	buffer[t] = buffer[t] >> 2;
	buffered[t]--
}

inline fence(t)
{
	slot[t] = latest[t];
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
		latest[me] = value;
		buffer[me] = buffer[me] | latest[me] << 2 * buffered[me];
		buffered[me]++
	}
}

inline cas_word(new)
{
	d_step {
		fence(me);
		ok = word == w;
		word = (ok -> (new) : word);
		w = 0;
		p = 0
	}
}

inline critical_section()
{
	d_step { holders++; assert(holders == 1); w = 0; p = 0; ok = false };
	holders--
}

/* marklock_fast_exit(), or ml_release() after an exit request, which can always come. */
inline biased_exit()
{
	do
	:: break
	:: w = word;
		if
		:: TAG(w) == BIASED ->
			p = prototype; /* ml_bias_after_exit() */
			if
			:: VALID(w, p) || CHANGING(p) -> break
			:: !VALID(w, p) && PHASE(p) == OPEN -> cas_word(MINE(p))
			:: PHASE(p) == CLOSED -> cas_word(UNLOCKED)
			fi
		:: else ->
			assert(w == WORD(REVOKED, me, 0));
			cas_word(UNLOCKED)
		fi;
		if
		:: ok -> break
		:: else
		fi
	od;
	atomic { store(0); w = 0; p = 0; ok = false }
}

inline thin_hold()
{
	critical_section();
	d_step { assert(word == WORD(THIN, me, 0)); word = UNLOCKED }
}

inline remember()
{
	d_step { fence(me); bias[me] = ASKING };
	if
#ifndef NO_SECOND_LOOK
	:: prototype != p
	:: else ->
#else
	::
#endif
		d_step { bias[me] = (bias[me] == ASKING -> MINE(p) : bias[me]) }
	fi
}

/* marklock_fast_enter(), and enter_own() if the slot has no such bias. */
inline fast_enter()
{
	store(RECORD);
	p = bias[me];
	d_step { ok = word == p; p = 0 };
	if
	:: ok
	:: else ->
#ifdef WORD_FIRST
		w = word;
		d_step { p = prototype; ok = PHASE(p) == OPEN && w == MINE(p); w = 0 };
#else
		p = prototype;
		ok = PHASE(p) == OPEN && word == MINE(p);
#endif
		if
		:: ok -> remember()
		:: true
		fi;
		p = 0
	fi
}

/*
 * resolve() and replace(). Sets ok if the word was replaced, and in_force for ML_BUSY.
 * semifast.c takes the same steps, with ml_record_absent() for the look at the owner's slot. For a
 * word with no owner it sets no flag.
 */
inline resolve()
{
	if
	:: entering -> store(RECORD)
	:: else
	fi;
	if
	:: store(latest[me] | TAKING) /* ml_rebias_begin() */
	:: OWNER(w) == 0 && entering
	fi;
	p = prototype;
	d_step {
		in_force = !CHANGING(p) && OWNER(w) != 0 && !(OWNER(w) == me && entering) &&
			   (VALID(w, p) || (OWNER(w) != me && (slot[OWNER(w)] & RECORD)))
	};
	if
	:: CHANGING(p) || in_force -> p = 0; w = (in_force -> w : 0)
	:: else ->
		if
		:: !entering -> cas_word(UNLOCKED)
		:: entering && PHASE(p) == OPEN -> cas_word(MINE(p))
		:: entering -> /* ml_take(): the class is closed, or no bias is wanted */
			store(latest[me] & TAKING);
			thin = true;
			cas_word(WORD(THIN, me, 0))
		fi
	fi;
	store(latest[me] & RECORD); /* ml_rebias_end() */
	if
	:: !ok && latest[me] -> store(0)
	:: else
	fi
}

/* ml_revoked_settle(). Its first look at the record only saves a handshake. */
inline settle()
{
#ifndef NO_SETTLE_HANDSHAKE
	d_step { fence(me); fence(OWNER(w)) };
#endif
	if
	:: OWNER(w) != me && (slot[OWNER(w)] & RECORD)
	:: else -> cas_word(UNLOCKED)
	fi
}

proctype thread(byte me)
{
	byte w, p;
	bool ok, entering, in_force, thin;

	do
	:: MAY_INLINE && TAG(word) == BIASED -> /* marklock_fast_enter() */
		fast_enter();
		if
		:: ok -> critical_section(); biased_exit()
		:: else -> store(0)
		fi
	:: atomic { TAG(word) == BIASED -> /* step(), for ml_bias_enter() or ml_bias_drop() */
			w = word;
			if
			:: entering = true
			:: MAY_DROP -> entering = false
			fi
		};
		resolve();
		if
		:: ok && entering && thin -> thin_hold()
		:: ok && entering && !thin -> critical_section(); biased_exit()
		:: in_force -> cas_word(WORD(REVOKED, OWNER(w), 0)) /* ml_bias_revoke() */
		:: !(ok && entering) /* ml_class_count(), ml_class_await(), or just a retry */
		fi;
		d_step { w = 0; ok = false; entering = false; in_force = false; thin = false }
	:: d_step { TAG(word) == REVOKED -> w = word };
		settle();
		d_step { w = 0; ok = false }
	:: d_step { word == UNLOCKED -> fence(me); word = WORD(THIN, me, 0) }; /* ml_take() */
		thin_hold()
	od
}

/* class_change() up to its compare-and-swap. A word that has lost its bias ignores its class. */
#define MAY_CHANGE (PHASE(prototype) == OPEN && COUNT(prototype) < CHANGES && TAG(word) == BIASED)
active proctype changer()
{
end:	do
	:: d_step { MAY_CHANGE -> prototype = (COUNT(prototype) + 1) << 2 | REBIASING }
	:: d_step { MAY_CHANGE -> prototype = (COUNT(prototype) + 1) << 2 | REVOKING }
	od
}

/* class_finish(), by the thread that began the change or through ml_class_await(). */
active [FINISHERS] proctype finisher()
{
	byte changing, t;

end:	do
	:: d_step { CHANGING(prototype) -> changing = prototype; t = 1 };
#ifndef NO_FORGET
		do /* ml_bias_forget() */
		:: d_step { t <= THREADS -> bias[t] = NOTHING; t++ }
		:: d_step { t > THREADS -> t = 1 }; break
		od;
#endif
#ifndef NO_BULK_HANDSHAKE
		do /* ml_handshake(), one CPU at a time */
		:: d_step { t <= THREADS -> fence(t); t++ }
		:: d_step { t > THREADS -> t = 1 }; break
		od;
#endif
#ifdef NO_TAKER_WAIT
		t = THREADS + 1;
#endif
		do /* takers_done(), whose patience may run out at any flag */
		:: d_step { PHASE(changing) == REBIASING && t <= THREADS && !(slot[t] & TAKING) ->
				t++ }
		:: d_step { PHASE(changing) == REVOKING || t > THREADS || (slot[t] & TAKING) ->
			if
			:: prototype != changing
			:: else ->
				prototype = COUNT(changing) << 2 |
					(PHASE(changing) == REBIASING && t > THREADS -> OPEN : CLOSED)
			fi;
			changing = 0;
			t = 0
		   };
		   break
		od
	od
}

#ifdef NO_STAMP
/* A thread of another domain finds no record there, whatever the owner does. */
active proctype foreigner()
{
end:	d_step { TAG(word) == REVOKED -> word = UNLOCKED }
}
#endif

proctype memory(byte t)
{
end:	do
	:: d_step { buffered[t] -> flush_one(t) }
	od
}

init
{
	byte t;

	atomic {
		for (t : 1 .. THREADS) {
			run thread(t);
			run memory(t)
		}
	}
}
