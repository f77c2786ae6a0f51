#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# marklock run on the module: the same behaviour, and the program in /proc/marklock.
cd "$(dirname "$0")/../../.." || exit
. selftests/preload/common.sh
export MARKLOCK_BACKEND=module

has_cycle() {
	cat /proc/marklock/deadlocks >"$tmp/cycles"
	grep -q "^deadlock threads=$1" "$tmp/cycles" &&
		(($(grep -c "thread pid=$pid .* process=$pid .* holder_pid=$pid " "$tmp/cycles") == $1))
}

# usage: deadlocks HOW THREADS
deadlocks() {
	marklock run -- "$PROGRAMS-planted" "$1" >/dev/null &
	pid=$!
	trap 'kill $pid' EXIT
	eventually has_cycle "$2"
	(($(grep -c "^monitor .* process=$pid " /proc/marklock/monitors) == $2))
	grep -q "holder pid=$pid tid=$pid " /proc/marklock/monitors
}

threads_with_no_slot_wake_the_modules_sleepers() {
	MAIN_HAS_MEMORY=1 LD_PRELOAD=$LIBS/libno-memory.so behaves_unattached
}

a_deadlock_of_std_mutexes_is_found() {
	deadlocks deadlock 2
}

so_is_one_of_holds_without_records() {
	deadlocks deadlock-unrecorded 2
}

so_is_a_thread_that_locks_twice() {
	deadlocks relock 1
}

sleepers_are_idle_and_go_by_priority() {
	marklock run -- "$PROGRAMS-sleepers"
	MARKLOCK_BACKEND=futex marklock run -- "$PROGRAMS-sleepers"
}

tap_run sleepers_are_idle_and_go_by_priority \
	behaves_when_preloaded sqlite_agrees a_deadlock_of_std_mutexes_is_found \
	so_is_one_of_holds_without_records so_is_a_thread_that_locks_twice \
	survives_seccomp_filters survives_the_reuse_of_its_descriptors \
	leaves_closed_standard_descriptors_closed outlives_the_main_thread \
	threads_with_no_slot_wake_the_modules_sleepers
