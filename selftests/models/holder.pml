/* SPDX-License-Identifier: GPL-2.0 */
/*
 * holds_nothing() against a real holder, under x86 store buffers and with no barrier: it never
 * says true. The holder enters and leaves for ever, and anyone else may request an exit at any time.
 *
 * Options:
 *	STRAY		the word names a thread that never enters, so the assertion must fail
 *
 * Broken variants:
 *	ROUNDS=1	holds_nothing() looks only once after its request
 *	NO_COUNT	take_exit_request() leaves slot->answered alone
 */
#ifndef ROUNDS
#define ROUNDS 2
#endif
#define DEPTH 4 /* more stores than the holder makes between two locked instructions */

mtype = { UNLOCK, SET_RECORD, CLEAR_RECORD, CLEAR_POLL };

chan buffer = [DEPTH] of { mtype };
bool named;	/* names() */
bool record;	/* hold_of() */
bool exit_request;
bool answered;	/* slot->answered has changed since holds_nothing() read it */

/* A locked instruction waits for this. */
#define DRAINED empty(buffer)

inline take_exit_request()
{
	if
	:: exit_request ->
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
	:: buffer!SET_RECORD; /* marklock_fast_enter(), semifast_enter() or ml_take() */
		if
		:: atomic { DRAINED -> named = true };
			if
			:: !exit_request -> buffer!UNLOCK		/* marklock_fast_exit() */
			:: atomic { DRAINED -> named = false }	/* marklock_slow_exit(), ml_release() */
			fi
		:: DRAINED /* another thread has won the compare-and-swap */
		:: DRAINED -> buffer!CLEAR_RECORD; goto enter /* the same in ml_take() */
		fi;
		buffer!CLEAR_RECORD; /* marklock_clear_record() or retire_record() */
		take_exit_request()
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
	:: atomic { buffer?CLEAR_POLL -> exit_request = false }
	od
}

active proctype contender()
{
end:	do
	:: exit_request = true
	od
}

/* holds_nothing(). Each test is one load, and one that blocks stands for returning false. */
active proctype examiner()
{
	byte round;

	!record;
	named;
	answered = false;
	exit_request = true; /* ml_request_exit() and the fence */
	for (round : 1 .. ROUNDS) {
		named;
		!record
	};
	named;
	assert(answered)
}
