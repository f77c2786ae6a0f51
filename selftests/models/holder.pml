/* SPDX-License-Identifier: GPL-2.0 */
/*
 * holds_nothing() against a real holder, under x86 store buffers and with no barrier: it never
 * says true. The holder enters and leaves for ever, and anyone else may poll it at any time.
 *
 * Options:
 *	STRAY		the word names a thread that never enters, so the assertion must fail
 *
 * Broken variants:
 *	ROUNDS=1	holds_nothing() looks only once after its poll
 *	NO_COUNT	answer_poll() leaves slot->polls alone
 */
#ifndef ROUNDS
#define ROUNDS 2
#endif
#define DEPTH 4 /* more stores than the holder makes between two locked instructions */

mtype = { UNLOCK, SET_RECORD, CLEAR_RECORD, CLEAR_POLL };

chan buffer = [DEPTH] of { mtype };
bool named;	/* names() */
bool record;	/* hold_of() */
bool poll;
bool answered;	/* slot->polls has changed since holds_nothing() read it */

/* A locked instruction waits for this. */
#define DRAINED empty(buffer)

inline answer_poll()
{
	if
	:: poll ->
		buffer!CLEAR_POLL;
#ifdef NO_COUNT
		DRAINED
#else
		atomic { DRAINED -> answered = true }
#endif
	:: else
	fi
}

active proctype holder()
{
#ifndef STRAY
enter:	do
	:: buffer!SET_RECORD; /* marklock_fast_enter(), quick_enter() or ml_take() */
		if
		:: atomic { DRAINED -> named = true };
			if
			:: !poll -> buffer!UNLOCK		/* marklock_fast_exit() */
			:: atomic { DRAINED -> named = false }	/* marklock_slow_exit(), ml_release() */
			fi
		:: DRAINED /* another thread has won the compare-and-swap */
		:: DRAINED -> buffer!CLEAR_RECORD; goto enter /* the same in ml_take() */
		fi;
		buffer!CLEAR_RECORD; /* marklock_clear_record() or retire_record() */
		answer_poll()
	od
#else
	named = true
#endif
}

active proctype memory()
{
end:	do
	:: atomic { buffer?UNLOCK -> named = false }
	:: atomic { buffer?SET_RECORD -> record = true }
	:: atomic { buffer?CLEAR_RECORD -> record = false }
	:: atomic { buffer?CLEAR_POLL -> poll = false }
	od
}

active proctype contender()
{
end:	do
	:: poll = true
	od
}

/* holds_nothing(). Each test is one load, and one that blocks stands for returning false. */
active proctype examiner()
{
	byte round;

	!record;
	named;
	answered = false;
	poll = true; /* ml_record_poll() and the fence */
	for (round : 1 .. ROUNDS) {
		named;
		!record
	};
	named;
	assert(answered)
}
