#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# /proc/marklock and the marklock command on locks in shared mode, with the module.
# shellcheck disable=SC2154 # plant sets the variables
cd "$(dirname "$0")/../../.." || exit
. selftests/tools/common.sh
. selftests/tools/sharing.sh
export MARKLOCK_BACKEND=module

# usage: the_module_sees_readers_in [REGION]
the_module_sees_readers_in() {
	plant read-chain "$@"
	exits 0 marklock who --json
	shows_the_readers
	grep -q "^  writer pid=$writer_pid tid=$writer_tid comm=writer .* closing=1$" \
		/proc/marklock/monitors
	diff /dev/null /proc/marklock/deadlocks
	exits 0 marklock deadlocks

	plant readers "${@/%/.cycle}"
	exits 1 marklock deadlocks --json
	the_cycle_is_reported
	grep -q " tid=$latecomer_tid .* holder_tid=$writer_tid behind=writer$" /proc/marklock/deadlocks
}

the_module_sees_private_readers() {
	the_module_sees_readers_in
}

the_module_sees_readers_in_a_region() {
	the_module_sees_readers_in "$(new_path)"
}

the_module_sees_no_deadlock_in_churn() {
	plant read-churn "$(new_path)"
	churn_is_no_deadlock
}

a_spilled_reader_counts_once_the_writer_sleeps_for_it() {
	plant -n 2000 one-reader
	exits 1 marklock deadlocks --json
	the_cycle_is_reported
}

another_spilled_reader_is_no_all_clear() {
	plant -n 2000 readers
	grep -q '^monitor .* name=table .* unsure=1$' /proc/marklock/monitors
	grep -q "^unsure pid=$writer_pid tid=$writer_tid .* name=table " /proc/marklock/deadlocks
	exits 6 marklock deadlocks
	grep -q "cannot tell all of a lock's readers" "$tmp/err"
}

the_profiler_counts_a_blocked_reader_and_a_closing_writer() {
	local region

	region=$(new_path)
	# shellcheck disable=SC2016 # the inner shell expands it
	exits 0 marklock trace --json -o "$tmp/report" -- bash -c '
		. selftests/support/tap.sh && . selftests/tools/workloads/planted.sh
		plant read-chain "$1"' - "$region"
	cp "$tmp/report" "$tmp/out"
	json_is '[.contention.stacks[] | select(.hottest_lock.name == "table") |
		.frames[].function | select(. == "planted_read" or . == "planted_enter")] |
		unique == ["planted_enter", "planted_read"]'
}

tap_run "${SHARING_CASES[@]}" the_module_sees_private_readers the_module_sees_readers_in_a_region \
	a_spilled_reader_counts_once_the_writer_sleeps_for_it another_spilled_reader_is_no_all_clear \
	the_module_sees_no_deadlock_in_churn the_profiler_counts_a_blocked_reader_and_a_closing_writer
