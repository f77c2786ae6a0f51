#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# The bpftrace scripts. They start slowly, so all run at once, over the same workloads.
# shellcheck disable=SC2154 # the workloads set the variables

. selftests/tools/guest/tracing.sh

# usage: start_script NAME [ARGUMENT]
start_script() {
	bpftrace -B line "tools/bpftrace/$1.bt" "${@:2}" >"$scratch/$1" 2>>"$scratch/errors" &
	tracers[$1]=$!
}

has_a_sleeper() {
	grep -A2 " name=$1 " /proc/marklock/monitors | grep -q 'contender .* state=sleeping'
}

# bpftrace finds symbols only for threads that still live when it prints.
each_script_runs() {
	local -A tracers
	local name

	plant -g -n 25 revocations
	start_script revocations "$main_pid"
	for name in waits hot deaths; do
		start_script $name
	done
	# bpftrace runs BEGIN before it attaches the rest, and only then reads what BEGIN has printed.
	for name in "${!tracers[@]}"; do
		await_line "$scratch/$name" 'Ctrl-C ends it' "${tracers[$name]}" ||
			{ cat "$scratch/errors" && false; }
	done

	kill -USR1 "$main_pid"
	await_line "$answer" ^done= "$main_pid"
	cp "$answer" "$scratch/revocations.answer"
	run_traced spells spells 3 "$scratch/spells"
	run_death death
	run_death hostile -x
	plant deadlock "$scratch/ring"
	cp "$answer" "$scratch/ring.answer"
	for name in a b c; do
		eventually has_a_sleeper $name
	done

	end_bpftrace "${tracers[@]}"
	shows "$scratch/errors" '' 0
	for name in tools/bpftrace/*.bt; do
		[[ -s $scratch/$(basename "$name" .bt) ]]
	done
}

waits_counts_each_wait_once_and_shows_who_is_stuck() {
	recall ring
	shows "$scratch/waits" "^@asleep_since_us\[($alice_tid|$bob_tid)\]: [0-9]{5,}$" 2
	awk '/^@/ { kind = $1 } kind == "@us[wait]:" && /^\[/ { print $1, $3 }' "$scratch/waits" \
		>"$scratch/buckets"
	shows "$scratch/buckets" '^\[[0-9]+, [1-9]' 0
	[[ $(awk '{ sum += $2 } END { print sum }' "$scratch/buckets") == 3 ]]
}

hot_has_the_locks_and_the_stacks() {
	local us

	recall spells
	us=$(sed -nE "s/^@lock_us\[[0-9]+, $((door_offset)), door\]: //p" "$scratch/hot")
	((us * 1000 > knocker_least_ns / 2 && us * 1000 <= knocker_most_ns))
	shows "$scratch/hot" '^@asleep_since_us\[[0-9]+, [0-9]+, [abc], [0-9]+\]: [1-9]' 4
	shows "$scratch/hot" '^@asleep_since_us.* door,' 0
	sed -n '/^@stack_us\[door, knocker, /,/^]/p' "$scratch/hot" >"$scratch/stack"
	[[ -s $scratch/stack ]]
}

revocations_blames_the_revoker_of_one_process() {
	recall revocations
	shows "$scratch/revocations" "^@from_to\[$owner_tid, $revoker_tid, [0-9]+\]: 25$" 1
	shows "$scratch/revocations" '^@from_to' 1
	shows "$scratch/revocations" '^@stacks\[revoker, '
	shows "$scratch/revocations" '^ +planted_revoke\+'
}

deaths_tells_the_cause_and_the_heir() {
	recall death
	shows "$scratch/deaths" "\(region\): $victim_pid/$victim_tid, signal 9, victim$" 1
	shows "$scratch/deaths" "\(region\): $heir_pid/$heir_tid, exit 0, heir$" 1
	shows "$scratch/deaths" " woken in .*: $heir_pid/$heir_tid, on the lock at $ledger_offset ledger$"
}

no_name_reaches_the_terminal() {
	local domain

	recall hostile
	shows "$scratch/deaths" ": $victim_pid/$victim_tid, signal 9, \?$" 2
	shows "$scratch/deaths" " woken in .*: $heir_pid/$heir_tid, .* \?$" 1
	domain=$(sed -nE "s,.* woken in domain ([0-9]+): $heir_pid/.*,\1,p" "$scratch/deaths")
	shows "$scratch/hot" "^@lock_us\[$domain, [0-9]+, \?\]" 1
	shows "$scratch/deaths" $'\033' 0
	shows "$scratch/hot" $'\033' 0
}

tap_run each_script_runs waits_counts_each_wait_once_and_shows_who_is_stuck \
	hot_has_the_locks_and_the_stacks revocations_blames_the_revoker_of_one_process \
	deaths_tells_the_cause_and_the_heir no_name_reaches_the_terminal
