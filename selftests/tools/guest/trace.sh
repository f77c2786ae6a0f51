#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# marklock trace, against workloads whose answer is known.
# shellcheck disable=SC2016,SC2154 # jq expands its own variables, and the workloads set the others

. selftests/tools/guest/tracing.sh

report=$scratch/report
remarks=$scratch/remarks

# usage: trace ARGUMENT...; the report is in $report, and a command's answer is recalled.
trace() {
	"$build/marklock" trace -o "$report" "$@" >"$scratch/last.answer" 2>"$remarks" ||
		{ cat "$remarks" && false; }
	recall last
}

# usage: holds FILTER [JQ OPTION...]
holds() {
	jq -e "${@:2}" "def functions: [.frames[].function]; $1" "$report" >/dev/null ||
		{ cat "$report" && false; }
}

# usage: fails STATUS PATTERN COMMAND...
fails() {
	local status=0

	"${@:3}" >"$report" 2>"$remarks" || status=$?
	shows "$remarks" "$2"
	((status == $1))
}

check_spells() {
	local line

	line=$(grep -n 'the line in the stack' selftests/tools/workloads/traced.c)
	holds '.lost == {threads: 0, sites: 0, busy: 0} and
		(.contention.locks[] | select(.name == "door") |
			.count == 2 and .blocked == 0 and .class == "door_class" and
			.offset == '$((door_offset))' and '"$1"' and
			.total_ns >= '"$knocker_least_ns and .total_ns <= $knocker_most_ns"' and
			.max_ns < .total_ns and .max_ns * 2 >= .total_ns) and
		(.wait.locks | length == 1) and
		(.wait.locks[0] | .name == "bell" and .count == 2 and
			.total_ns >= '"$listener_least_ns and .total_ns <= $listener_most_ns"') and
		(.contention.stacks[] | select(.hottest_lock.name == "door") | .count == 2 and
			functions[:3] == ["traced_inlined", "traced_knock", "task_main"] and
			(.frames[0] | .line == '"${line%%:*}"' and (.source | endswith("traced.c")))) and
		(.wait.stacks | map(functions[:2]) == [["traced_listen", "task_main"]])'
}

interrupted_sleeps_count_once_and_waits_apart() {
	trace --json "$traced" spells 2
	check_spells ".process == $main_pid and .region == null"
}

probes_serve_without_the_module() {
	without_module fails 4 'module is not loaded' "$build/marklock" trace -d 1
	shows "$remarks" 'trace --usdt'
	MARKLOCK_BACKEND=futex trace --json --usdt "$traced" spells 2 "$scratch/futex"
	check_spells ".region == \"$scratch/futex\" and .process == null"
}

one_lock_across_processes_that_are_gone() {
	trace --json -- "$build/selftests/planted" -n 40 hot "$scratch/hot"
	holds '(.contention.locks | map([.region, .offset, .name]) | sort) ==
			[[$region, '$((hot_offset))', "hot"], [$region, '$((cold_offset))', "cold"]] and
		(.contention.locks[] | select(.name == "cold") | .count == 1) and
		([.contention.stacks[] | select(.hottest_lock.name == "hot") | [.command, functions[0]]] |
			length > 1 and unique - [range(1; 4) | ["worker\(.)", "planted_hot"]] == []) and
		(.contention | ([.locks[].total_ns] | add) == .total_ns and
			([.stacks[].total_ns] | add) == .total_ns and
			.locks[0].total_ns >= .locks[1].total_ns)' --arg region "$scratch/hot"
}

a_deadlock_counts_and_other_processes_do_not() {
	plant stopped
	plant deadlock "$scratch/ring1" "$scratch/ring2"
	trace --json --pid " $main_pid " --duration 1
	holds '.duration_ns as $all | .wait.count == 0 and
		(.contention | .count == 4 and .blocked == 4 and .max_ns <= $all) and
		(.contention.locks | map([.name, .count, .region]) | sort) ==
			[["a", 2, $one], ["b", 1, $two], ["c", 1, $one]] and
		all(.contention.stacks[]; .total_ns > $all / 2 and functions[0] == "planted_enter")' \
		--arg one "$scratch/ring1" --arg two "$scratch/ring2"
}

an_interrupt_ends_it_with_a_report_in_text() {
	local tracer

	"$build/marklock" trace --top 1 >"$report" 2>"$remarks" &
	tracer=$!
	await_line "$remarks" 'tracing' $tracer
	plant stopped "$scratch/stopped"
	kill -INT $tracer
	wait $tracer
	shows "$report" "^ *[0-9.]+[mu]?s +2 .* 2  $scratch/stopped\+$orders_offset orders \(orders_class\)$"
	shows "$report" "^ *[0-9.]+[mu]?s +1 .* 1  waiter on $scratch/stopped\+$queue_offset queue "
	shows "$report" '^ +planted_wait planted\.c:[0-9]+$' 1
	shows "$report" 'and 1 more' 1
}

ids_are_those_of_its_namespace() {
	plant deadlock
	unshare --pid --fork --mount-proc bash -c '
		"$1/selftests/planted" stopped >"$2" &
		until grep -q ready "$2"; do sleep 0.1; done
		"$1/marklock" trace --json -d 1 >"$3"' - "$build" "$scratch/inner.answer" "$report"
	recall inner
	holds "[.contention.locks[], .wait.locks[] | [.process, .name]] ==
		[[$main_pid, \"orders\"], [$main_pid, \"queue\"]]"

	trace --json unshare --pid --fork --mount-proc "$traced" locks 1
	((main_pid == 1))
	holds '.contention.locks | length == 1 and .[0].process > 2'
}

names_stay_text() {
	trace --folded "$traced" names 1
	shows "$report" '^traced;.*;task_main;semi\\073colon \\033\[2J;bank::transfer\(task\*\);traced_inlined [0-9]+$' 1
	shows "$report" '' 1

	trace "$traced" names 1 "$scratch/"$'new\nline'
	shows "$report" '[[:cntrl:]]' 0
	shows "$report" '  k\\012\\033\[2J .* on .*/new\\012line\+0x40 d\\012\\033\[2J .*\\377é_class\)$' 1
}

folds_stacks_of_a_static_program_even_if_deleted() {
	cp "$traced-static" "$scratch/gone"
	trace --folded=wait --library "$scratch/gone" \
		bash -c 'exec 3<"$1"; rm "$1"; exec -a gone /dev/fd/3 spells 3' - "$scratch/gone"
	shows "$report" ';traced_listen [0-9]+$' 1
	shows "$report" '' 1

	trace --folded "$traced-static" locks 1
	shows "$report" ';traced_stroll [0-9]+$' 1
}

many_locks_and_full_maps() {
	trace --json "$traced" locks 500
	holds '.contention | (.locks | length) == 500 and .count == 500 and
		(.stacks | length) == 1 and .stacks[0].lock_count == 500'

	trace --json --max-entries 3 "$traced" locks 10
	holds '.contention.count == 3 and .lost.sites == 7'
	shows "$remarks" 'left out.*: 7; raise --max-entries'

	plant deadlock
	trace --json --max-entries 2 -d 1 -p "$main_pid"
	holds '.contention.count == 2 and .lost.threads > 0'
	shows "$remarks" 'room for threads'
}

says_what_is_wrong() {
	local trace=("$build/marklock" trace)

	fails 5 'no privilege' setpriv --bounding-set -all --inh-caps -all "${trace[@]}" -d 1
	fails 2 'no process 4194303' "${trace[@]}" -p 4194303
	fails 2 "not 'soon'" "${trace[@]}" -d soon
	fails 2 'give --pid or --duration' "${trace[@]}" 1234
	fails 2 'not both' "${trace[@]}" -p 1 true
	fails 2 'not both' "${trace[@]}" --json --folded
	fails 2 'no space' "${trace[@]}" --folded wait
	fails 2 'has no marklock probes' "${trace[@]}" --library /bin/true
	fails 2 'cannot run /no/such' "${trace[@]}" /no/such
	fails 3 'exited with status 7' "${trace[@]}" sh -c 'exit 7'
	shows "$report" 'nobody' 2
	shows "$remarks" 'no thread slept'
}

tap_run interrupted_sleeps_count_once_and_waits_apart one_lock_across_processes_that_are_gone \
	a_deadlock_counts_and_other_processes_do_not an_interrupt_ends_it_with_a_report_in_text \
	ids_are_those_of_its_namespace names_stay_text \
	folds_stacks_of_a_static_program_even_if_deleted \
	many_locks_and_full_maps says_what_is_wrong probes_serve_without_the_module
