#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The marklock command reads private locks without the module: from processes, and from cores.
# shellcheck disable=SC2154,SC2034 # plant sets some variables, and reads others
cd "$(dirname "$0")/../.." || exit
. selftests/tools/common.sh
export MARKLOCK_BACKEND=futex

cp "${BUILD:-build}/libmarklock-preload.so" "$tmp/bin"

# usage: has_contenders COUNT PID
has_contenders() {
	[[ $(marklock who "$2" | grep -c '^    contender .* blocked for') == "$1" ]]
}

# usage: plant_mutexes CONTENDERS MODE [ARGUMENT]
plant_mutexes() {
	local under=(env "LD_PRELOAD=$tmp/bin/libmarklock-preload.so")

	workload=inward plant "${@:2}"
	eventually has_contenders "$1" "$main_pid"
}

# Leaves the core of $main_pid in the file $core.
dump() {
	gcore -o "$tmp/core" "$main_pid" >"$tmp/gcore" 2>&1 || { cat "$tmp/gcore" && false; }
	core=$tmp/core
	mv "$core.$main_pid" "$core"
}

shows_the_stopped_workload() {
	json_is "[.locks[] | [.name, .class, .process, .offset, .holder.tid,
			(.contenders | map(.tid)), (.waiters | map(.command))]] == [
		[\"orders\", \"orders_class\", $main_pid, $((orders_address)), $holder_tid,
			[$first_tid, $second_tid], []],
		[\"queue\", \"queue_class\", $main_pid, $((queue_address)), null, [], [\"waiter\"]],
		[\"idle\", \"idle_class\", $main_pid, $((idle_address)), $loner_tid, [], []]]
		and .partial == null"
}

who_reads_shared_and_static_libraries() {
	for workload in planted planted-static; do
		plant stopped
		exits 0 marklock who --json "$first_tid" "$main_pid"
		shows_the_stopped_workload
		[[ ! -s $tmp/err ]]
	done
}

who_reads_a_stripped_library_that_has_been_deleted() {
	mkdir "$tmp/stripped"
	strip -o "$tmp/stripped/libmarklock.so.1" "$tmp/bin/libmarklock.so.1"
	under=(env "LD_PRELOAD=$tmp/stripped/libmarklock.so.1")
	plant stopped
	rm -r "$tmp/stripped"
	grep -q 'libmarklock.so.1 (deleted)' "/proc/$main_pid/maps"
	exits 0 marklock who --json "$main_pid"
	shows_the_stopped_workload
}

who_reads_a_32_bit_process() {
	workload=holder32 plant
	eventually has_contenders 8 "$main_pid"
	exits 0 marklock who --json "$main_pid"
	json_is ".locks | map([.name, .offset, .holder.tid]) ==
		[[\"orders\", $((orders_address)), $main_pid]]"
}

who_reads_spilled_records_and_the_lock_of_a_class() {
	plant -n 20000 many
	exits 0 marklock who "$main_pid"
	[[ $(grep -c "holder     pid $main_pid tid $hoarder_tid " "$tmp/out") == 20000 ]]

	workload=inward plant class
	exits 0 marklock who --json "$main_pid"
	json_is '.locks | map([.class, .holder.depth]) == [["accounts", 2]]'
}

who_translates_ids_from_another_namespace() {
	local pid

	under=(unshare --map-root-user --pid --fork --kill-child --mount-proc)
	plant stopped
	pid=$(pgrep -P "${planted_pids[0]}")
	exits 0 marklock who --json "$pid"
	json_is ".locks[0] | .process == $pid and .holder.pid == $pid and .holder.own_ids == null"
	grep -qP "^NSpid:.*\t$holder_tid$" "/proc/$(jq '.locks[0].holder.tid' "$tmp/out")/status"
}

a_cycle_is_found_and_a_chain_is_clear() {
	plant chain
	exits 0 marklock deadlocks --json "$main_pid"
	json_is '. == {deadlocks: [], partial: false}'

	workload=inward plant idle
	exits 0 marklock deadlocks "$main_pid"

	plant deadlock
	exits 1 marklock deadlocks --json "$main_pid"
	the_ring_is_reported null null null
}

a_cycle_through_a_private_lock_and_a_regions_is_found() {
	local region

	region=$(new_path)
	workload=inward plant mixed "$region"
	exits 1 marklock deadlocks --json "$main_pid"
	json_is ".deadlocks | map(.threads | sort_by(.command) | map([.tid, .wants.region])) ==
		[[[$alice_tid, \"$region\"], [$bob_tid, null]]]"
}

a_region_out_of_reach_is_no_all_clear() {
	workload=inward plant lost "$(new_path)"
	exits 6 marklock deadlocks "$main_pid"
	grep -q 'left out .* (deleted)' "$tmp/err"
}

a_cycle_that_does_not_last_is_not_reported() {
	workload=inward plant brief
	for _ in {1..5}; do
		exits 0 marklock deadlocks "$main_pid"
	done
}

a_cycle_of_many_threads_is_found() {
	local count=1000

	workload=inward plant ring "$count"
	eventually has_contenders "$count" "$main_pid"
	exits 1 marklock deadlocks "$main_pid"
	grep -qx "Deadlock of $count threads:" "$tmp/out"
}

cycles_of_mutexes_are_found() {
	plant_mutexes 2 mutexes
	exits 1 marklock deadlocks --json "$main_pid"
	json_is ".deadlocks | map(.threads | sort_by(.command) | map([.tid, .wants.offset])) ==
		[[[$bob_tid, $((first_address))], [$main_pid, $((second_address))]]]"

	plant_mutexes 2 both
	exits 1 marklock deadlocks --json "$main_pid"
	json_is '.deadlocks | map(.threads | sort_by(.command) | map(.wants.name)) == [[null, "second"]]'

	plant_mutexes 1 relock
	exits 1 marklock deadlocks "$main_pid"
	grep -qx 'Deadlock of 1 thread:' "$tmp/out"
}

# A lock counts its readers at first, and lets them in by their records after many reads.
cycles_through_rwlocks_are_found() {
	local reads links='.deadlocks | map(.threads | sort_by(.command) | map([.tid, .wants.offset, .behind]))'

	for reads in 1 100000; do
		plant_mutexes 2 reads "$reads"
		exits 1 marklock deadlocks --json "$main_pid"
		json_is "$links == [[[$bob_tid, $((first_address)), \"holder\"],
			[$main_pid, $((book_address)), \"reader\"]]]"
		exits 0 marklock who "$main_pid"
		[[ $(grep -c '^    reader ' "$tmp/out") == 1 ]]
	done

	plant_mutexes 2 writes
	exits 1 marklock deadlocks --json "$main_pid"
	json_is "$links == [[[$bob_tid, $((book_address)), \"holder\"],
		[$main_pid, $((first_address)), \"holder\"]]]"

	plant_mutexes 1 upgrade
	exits 1 marklock deadlocks --json "$main_pid"
	json_is "$links == [[[$main_pid, $((book_address)), \"reader\"]]]"
}

who_shows_the_readers_of_rwlocks() {
	local read='[.locks[] | select(.readers | length > 0) | [.offset, .readers[].tid]]'

	plant_mutexes 0 read 20
	exits 0 marklock who --json "$main_pid"
	json_is "$read == [[$((book_address)), $bob_tid]]"
	dump
	exits 0 marklock who --json "$core"
	json_is "$read == [[$((book_address)), $bob_tid]]"

	plant_mutexes 0 stays 28
	exits 0 marklock who --json "$main_pid"
	json_is "$read | length == 28"
}

more_reads_than_can_be_shown_are_no_all_clear() {
	local mode

	for mode in stays read; do
		plant_mutexes 0 "$mode" 29
		exits 3 marklock deadlocks "$main_pid"
		grep -q 'there are too many' "$tmp/err"
	done
}

a_mutex_shows_a_holder_that_has_ended() {
	plant_mutexes 1 orphan
	eventually test ! -e "/proc/$main_pid/task/$bob_tid"
	exits 0 marklock who --json "$main_pid"
	json_is ".locks | map(.holder | [.tid, .state]) == [[$bob_tid, \"dead\"]]"
}

mutexes_that_stay_with_glibc_are_no_all_clear() {
	plant_mutexes 1 shared
	eventually grep -q '^State:.S' "/proc/$bob_tid/status"
	exits 6 marklock deadlocks "$main_pid"
	grep -q "tid $bob_tid .* a lock that stays with glibc" "$tmp/err"

	under=(env "LD_PRELOAD=libc.so.6 $tmp/bin/libmarklock-preload.so")
	workload=inward plant mutexes
	exits 3 marklock deadlocks "$main_pid"
	grep -q 'left its mutexes to glibc' "$tmp/err"
}

top_and_stats_take_pids() {
	local other

	plant hot
	top_finds_the_hot_lock "$main_pid"

	plant -g -n 25 revocations
	other=$main_pid
	plant -g -n 7 revocations
	kill -USR1 "$other" "$main_pid"
	eventually sh -c "marklock stats $other $main_pid | grep -qx 'revocations 32'"
	exits 0 marklock stats --prometheus "$other,$main_pid"
	diff <(grep -v HELP "$tmp/out" | grep revocations) - <<-EOF
		# TYPE marklock_process_revocations_total counter
		marklock_process_revocations_total{process="$other"} 25
		marklock_process_revocations_total{process="$main_pid"} 7
	EOF
	refuses 2 'one region at most' marklock stats "$main_pid" Makefile
}

what_cannot_be_read_is_named_and_hides_no_cycle() {
	local mode unreadable=()

	for mode in 'layout:another layout version' 'count:damaged' 'pointer:damaged'; do
		workload=inward plant "${mode%:*}"
		unreadable+=("$main_pid")
		exits 3 marklock deadlocks "$main_pid"
		grep -q "process $main_pid: .*${mode#*:}" "$tmp/err"
	done
	refuses 4 'has no marklock' marklock deadlocks $$

	plant chain
	exits 3 marklock who --json "$main_pid" "${unreadable[@]}"
	json_is '.partial and (.locks | length == 3)'
	plant deadlock
	exits 1 marklock deadlocks --json "${unreadable[@]}" $$ "$main_pid"
	the_ring_is_reported null null null
	json_is .partial
}

# As with Yama, the mappings can be read and the memory cannot.
memory_that_is_refused_is_no_all_clear() {
	local refused region

	region=$(new_path)
	workload=inward plant mixed "$region"
	refused=(strace -o /dev/null -P "/proc/$main_pid/mem" -e inject=openat:error=EACCES)
	exits 6 "${refused[@]}" marklock deadlocks "$main_pid"
	grep -q ptrace_scope "$tmp/err"
	refuses 5 'run it as root' "${refused[@]}" marklock stats "$main_pid"
}

a_library_with_no_note_is_no_all_clear() {
	mkdir "$tmp/old"
	LC_ALL=C sed 's/\x01\x00\x00\x00marklock\x00/\x01\x00\x00\x00xxxxxxxx\x00/' \
		"$tmp/bin/libmarklock.so.1" >"$tmp/old/libmarklock.so.1"
	under=(env "LD_PRELOAD=$tmp/old/libmarklock.so.1")
	plant chain "$(new_path)"
	exits 6 marklock deadlocks --json "$alice_pid"
	json_is '. == {deadlocks: [], partial: true}'
	grep -q 'another layout version' "$tmp/err"
	grep -q 'only its regions' "$tmp/err"
}

noise_in_the_tables_is_survived() {
	local status shown=0

	workload=inward plant scribble
	for _ in {1..40}; do
		status=0
		marklock who "$main_pid" >"$tmp/out" 2>"$tmp/err" || status=$?
		((status == 0 || status == 3))
		has_no_controls "$tmp/out"
		! grep -q holder "$tmp/out" || shown=1
	done
	((shown))
}

hostile_names_stay_text() {
	plant -x deadlock
	exits 0 marklock who "$main_pid"
	has_no_controls "$tmp/out"
	grep -qF "\"a$HOSTILE_TEXT\" at $a_address in process $main_pid, class \"a${HOSTILE_TEXT}_class\"" \
		"$tmp/out"
	exits 1 marklock deadlocks --json "$main_pid"
	json_is "any(.deadlocks[0].threads[]; .wants.class == \"a\" + $HOSTILE_JSON + \"_class\")"
}

who_reads_a_core() {
	for workload in planted planted-static; do
		plant stopped
		dump
		unplant
		exits 0 marklock who --json "$core"
		shows_the_stopped_workload
	done
	refuses 2 'is a core, which only' marklock deadlocks "$core"

	plant_mutexes 2 mutexes
	dump
	exits 0 marklock who --json "$core"
	json_is "[.locks[] | [.offset, .holder.pid, .holder.tid, .contenders[].tid]] | sort == ([
		[$((first_address)), $main_pid, $main_pid, $bob_tid],
		[$((second_address)), $main_pid, $bob_tid, $main_pid]] | sort)"
}

a_core_that_lacks_memory_says_so() {
	workload=inward plant undumped
	dump
	exits 3 marklock who --json "$core"
	json_is .partial
	grep -q 'lacks the memory' "$tmp/err"

	truncate -s 64K "$core"
	exits 3 marklock who "$core"
	grep -q truncated "$tmp/err"

	workload=inward plant class
	echo 0x10 >"/proc/$main_pid/coredump_filter"
	dump
	exits 3 marklock who "$core"
	grep -q 'lacks the memory' "$tmp/err"
}

the_report_reads_many_holders_in_one_call() {
	exits 0 strace -f -o "$tmp/calls" -e trace=process_vm_readv \
		marklock run --report -- "${BUILD:-build}/selftests/inward" crowd 40
	grep -q 'last seen held by' "$tmp/err"
	(($(grep -c 'process_vm_readv(' "$tmp/calls") < 2 * 40))
}

tap_run who_reads_shared_and_static_libraries who_reads_a_stripped_library_that_has_been_deleted \
	who_reads_a_32_bit_process who_reads_spilled_records_and_the_lock_of_a_class \
	who_translates_ids_from_another_namespace a_cycle_is_found_and_a_chain_is_clear \
	a_cycle_through_a_private_lock_and_a_regions_is_found a_region_out_of_reach_is_no_all_clear \
	a_cycle_that_does_not_last_is_not_reported a_cycle_of_many_threads_is_found \
	cycles_of_mutexes_are_found cycles_through_rwlocks_are_found who_shows_the_readers_of_rwlocks \
	more_reads_than_can_be_shown_are_no_all_clear a_mutex_shows_a_holder_that_has_ended \
	mutexes_that_stay_with_glibc_are_no_all_clear top_and_stats_take_pids \
	what_cannot_be_read_is_named_and_hides_no_cycle memory_that_is_refused_is_no_all_clear \
	a_library_with_no_note_is_no_all_clear noise_in_the_tables_is_survived hostile_names_stay_text \
	who_reads_a_core a_core_that_lacks_memory_says_so the_report_reads_many_holders_in_one_call
