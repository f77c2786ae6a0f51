/* SPDX-License-Identifier: GPL-2.0 */
/*
 * ml_handshake_thread() against the scheduler, under x86 store buffers. For each of its targets,
 * ml_handshake_domain() takes the same steps.
 *
 * The caller stores a request, runs the handshake, and loads the target's record. The target
 * stores its record and loads the request with no fence. One must see the other's store, however
 * often the target sleeps, wakes, is preempted or migrates, also to and from the caller's CPU.
 *
 * The scheduler has only the barriers that kmod/handshake.c names. In particular a switch runs
 * none after on_cpu = 1.
 *
 * Broken variants:
 *	ON_CPU_ONLY	needs_interrupt() ignores on_rq
 *	NO_FIRST_FENCE	no barrier (C)
 *	EARLY_CPU	task_cpu() is read before (C)
 */
#ifndef CPUS
#define CPUS 3 /* the caller is on CPU 0 */
#endif
#define DEPTH 6 /* more than a CPU stores between two barriers */

#define REQUEST	0
#define RECORD	1
#define ON_RQ	2
#define ON_CPU	3

bit mem[4];
chan buffer[CPUS] = [DEPTH] of { byte, bit };
byte task_cpu;
bool on_a_cpu;		/* the truth: from (E) until its CPU has switched away */
bool caller_running;	/* CPU 0 is the caller's */
bool target_missed, caller_missed;

inline flush_one(c)
{
	buffer[c] ? place, value;
	mem[place] = value;
	place = 0;
	value = 0
}

inline fence(c)
{
	atomic {
		do
		:: nempty(buffer[c]) -> flush_one(c)
		:: empty(buffer[c]) -> break
		od
	}
}

active proctype target()
{
	byte cpu, step, place;
	bit value;

end:	do
	:: /* try_to_wake_up() waits for on_cpu = 0, picks a CPU, and enqueues under its lock. */
		atomic { !mem[ON_RQ] && !mem[ON_CPU] -> select(cpu : 0 .. CPUS - 1); task_cpu = cpu };
		mem[ON_RQ] = 1
	:: /* move_queued_task(), under the old queue's lock. on_rq stays non-zero. */
		atomic { mem[ON_RQ] && !mem[ON_CPU] -> select(cpu : 0 .. CPUS - 1); task_cpu = cpu }
	:: atomic { mem[ON_RQ] && (cpu != 0 || !caller_running) ->
			fence(cpu); /* (E) */
			on_a_cpu = true
		};
		buffer[cpu] ! ON_CPU, 1;
		do
		:: atomic { step == 0 -> buffer[cpu] ! RECORD, 1; step++ }
		:: d_step { step == 1 -> target_missed = !mem[REQUEST]; step++ }
		:: break
		od;
		fence(cpu); /* (F) */
		if
		:: buffer[cpu] ! ON_RQ, 0 /* it sleeps */
		:: skip /* it is preempted */
		fi;
		buffer[cpu] ! ON_CPU, 0; /* (G) */
		/* Nobody can wake or move it until these stores and the queue's unlock are out. */
		atomic { empty(buffer[cpu]) -> on_a_cpu = false }
	od
}

/* The caller can be preempted here, so the target can use CPU 0. */
inline preemption_point()
{
	if
	:: skip
	:: atomic { fence(0); caller_running = false };
		atomic { !(on_a_cpu && task_cpu == 0) -> caller_running = true }
	fi
}

active proctype caller()
{
	byte cpu, place;
	bit value;
	bool interrupt;

	atomic { !(on_a_cpu && task_cpu == 0) -> caller_running = true };
	buffer[0] ! REQUEST, 1;
#ifdef EARLY_CPU
	cpu = task_cpu;
#endif
#ifndef NO_FIRST_FENCE
	fence(0); /* (C) */
#endif

	/* needs_interrupt() */
#ifndef ON_CPU_ONLY
	interrupt = mem[ON_RQ];
#endif
	interrupt = interrupt || mem[ON_CPU];
#ifndef EARLY_CPU
	cpu = task_cpu;
#endif
	preemption_point();

	if
	:: interrupt && cpu != 0 -> fence(cpu) /* run_barrier(), whoever runs there by now */
	:: else
	fi;
	fence(0);
	caller_missed = !mem[RECORD];
	caller_running = false
}

active [CPUS] proctype memory()
{
	byte place;
	bit value;

end:	do
	:: d_step { nempty(buffer[_pid - 2]) -> flush_one(_pid - 2) }
	od
}

active proctype forbidden_outcome()
{
end:	atomic { target_missed && caller_missed -> assert(false) }
}
