/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The roster and the relay, as in lib/queue/roster.c and lib/contend/relay.c: a notify that begins after
 * a watcher has been published raises it, with no timer. Meanwhile another watcher of the same bucket
 * comes and goes, and may stop for good at any step. Each has a group of its own.
 *
 * Broken variants:
 *	BLIND_STORE	regroup() stores its bits without a compare-and-swap
 *	NO_COUNT	regroup() does not count the change
 *	LATE_STATE	serve() reads the entry's count before the slot's state
 *	EARLY_ROUSE	raise_relayed() rouses the relay before it counts the raise
 */
#define NOTIFIES 2

bool ready[2];
byte groups, changes;	/* the halves of a word of roster_groups */
byte raises, state;
bool watching;
byte passed_on;

#ifdef NO_COUNT
#define COUNTED 0
#else
#define COUNTED 1
#endif

#ifdef BLIND_STORE
#define UNCHANGED true
#else
#define UNCHANGED (groups == old_groups && changes == old_changes)
#endif

inline regroup()
{
	do
	::	atomic { old_groups = groups; old_changes = changes }
		found = ready[0];
		found = found | (ready[1] << 1);
		atomic {
			if
			:: UNCHANGED -> groups = found; changes = changes + COUNTED; break
			:: else
			fi
		}
	od
}

/* The first one's own entry, and an earlier use of that: ml_roster_publish(), ml_roster_release(). */
active proctype first()
{
	byte old_groups, old_changes, found;

	ready[0] = true;
	regroup();
	ready[0] = false;
	regroup();
	ready[0] = true;
	regroup();
	watching = true
}

active proctype second()
{
	byte old_groups, old_changes, found;

	ready[1] = true;
	regroup();
	ready[1] = false;
	regroup()
}

/* ml_raise(). Each notify waits for its answer, so one that is missed hangs. */
active proctype notifier()
{
	byte sent;

	watching;
	do
	:: sent < NOTIFIES ->
		assert(groups & 1);
#ifdef EARLY_ROUSE
		state++;
		raises++;
#else
		raises++;
		state++;
#endif
		sent++;
		passed_on == sent
	:: else -> break
	od
}

/* serve() and ml_futex_await_any(). */
active proctype relay()
{
	byte seen;

	do
	::
#ifdef LATE_STATE
		passed_on = raises;
		seen = state;
#else
		seen = state;
		passed_on = raises;
#endif
end:		state != seen
	od
}
