#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
# Every tracepoint and every USDT probe fires, in the right thread and with the right arguments.
# shellcheck disable=SC2154 # the workloads set the variables

. selftests/tools/guest/tracing.sh

tracefs=/sys/kernel/tracing
log=$scratch/events
probes=$scratch/probes

record_tracepoints() {
	echo >$tracefs/trace
	echo 1 >$tracefs/events/marklock/enable
	run_traced module events 6
	"$build/selftests/planted" death "$scratch/region" >"$scratch/death.answer"
	echo 0 >$tracefs/events/marklock/enable
	sed -nE 's/.*-([0-9]+) +\[.*: marklock_([a-z_]+):/\1 \2/p' $tracefs/trace >"$log"
}

# Sets $domain to the workload's own.
recall_events() {
	recall module
	domain=$(sed -nE "s/^$main_pid attach (domain=[0-9]+).*/\1/p" "$log")
}

each_tracepoint_has_fired() {
	local event

	record_tracepoints
	for event in "$tracefs"/events/marklock/marklock_*; do
		shows "$log" "^[0-9]+ ${event##*/marklock_} "
	done
}

attach_and_detach() {
	recall_events
	shows "$log" "^$main_pid attach $domain thread=$main_identity shared=0$" 1
	shows "$log" "^$owner_tid attach $domain thread=$owner_identity shared=0$" 1
	shows "$log" "^$knocker_tid detach $domain thread=0x[0-9a-f]+ shared=0$" 1
	shows "$log" "^$knocker_tid death " 0
}

contention() {
	local lock ticket

	recall_events
	lock="$domain lock=$door_offset address=$door_address"
	ticket=$(sed -nE "/^$knocker_tid park /{s/.* (ticket=[0-9]+).*/\1/p;q}" "$log")
	shows "$log" "^$knocker_tid inflate $lock$" 1
	shows "$log" "^$knocker_tid deflate $domain lock=$door_offset parks=1 waits=0 " 1
	shows "$log" "^$knocker_tid handshake $domain thread=$main_identity interrupts=[01]$"
	shows "$log" "^$knocker_tid park $lock $ticket waiting=0 holder=$main_identity$"
	shows "$log" "^$knocker_tid unpark $lock $ticket waiting=0 verdict=-512 slept_ns=[0-9]{7,}$"
	shows "$log" "^$knocker_tid (un)?park " "$(grep -cE "park $lock $ticket " "$log")"
	shows "$log" "^$main_pid wake $domain lock=$door_offset .* woken_tid=$knocker_tid verdict=0$" 1
	shows "$log" "^$knocker_tid unpark $lock $ticket waiting=0 verdict=0 " 1
}

wait_and_notify() {
	recall_events
	shows "$log" "^$listener_tid park $domain lock=$bell_offset address=$bell_address .* waiting=1 "
	shows "$log" "^$listener_tid unpark $domain lock=$bell_offset .* waiting=1 verdict=-512 "
	shows "$log" "^$main_pid notify $domain lock=$bell_offset set=$bell_offset moved=1 ended=1$" 1
}

revocations() {
	recall_events
	shows "$log" "^$rebiaser_tid revoke $domain lock=$first_address class_id=$class_id owner_tid=$owner_tid$" 1
	shows "$log" " revoke $domain .* class_id=$class_id " 4
	shows "$log" "^$rebiaser_tid bulk_rebias $domain class_id=$class_id$" 1
	shows "$log" "^$revoker_tid bulk_revoke $domain class_id=$class_id$" 1
	shows "$log" "^$revoker_tid handshake $domain thread=0x0 "
}

death() {
	local region

	recall death
	region=$(sed -nE "s/^$victim_tid attach (.*) shared=1$/\1/p" "$log")
	shows "$log" "^$victim_tid death $region shared=1$" 1
	shows "$log" "^$heir_tid park ${region% *} .* address=$ledger_address "
}

# One start of bpftrace serves both back ends.
each_probe_has_fired() {
	local usdt=usdt:$build/libmarklock.so:marklock tracer name

	bpftrace -B line -e "
		$usdt:inflate { printf(\"%d inflate 0x%lx\n\", tid, arg0) }
		$usdt:deflate { printf(\"%d deflate 0x%lx\n\", tid, arg0) }
		$usdt:revoke { printf(\"%d revoke 0x%lx %d %d\n\", tid, arg0, arg1, arg2) }
		$usdt:rebias { printf(\"%d rebias %d\n\", tid, arg0) }
		$usdt:bulk_revoke { printf(\"%d bulk_revoke %d\n\", tid, arg0) }
		$usdt:lease { printf(\"%d lease 0x%lx\n\", tid, arg0) }
		$usdt:recover { printf(\"%d recover 0x%lx %d %d\n\", tid, arg0, arg1, arg2) }
		$usdt:rescue { printf(\"%d rescue 0x%lx\n\", tid, arg0) }
		$usdt:park { printf(\"%d park 0x%lx %d %lu\n\", tid, arg0, arg1, arg2) }
		$usdt:unpark { printf(\"%d unpark 0x%lx %d %lu\n\", tid, arg0, arg1, arg2) }
		interval:ms:500 { printf(\"attached\n\") }" >"$probes" 2>&1 &
	tracer=$!
	await_line "$probes" attached $tracer
	run_traced module events 6
	without_module run_traced futex events 6
	recall futex
	await_line "$probes" "^$main_pid recover" $tracer
	end_bpftrace $tracer

	for name in $(readelf -n "$build/libmarklock.so" | sed -n 's/^ *Name: //p' | sort -u); do
		shows "$probes" "^[0-9]+ $name "
	done
}

check_probes() {
	local ticket

	recall "$1"
	[[ $backend == "$1" ]]
	shows "$probes" "^$rebiaser_tid revoke $first_address $class_id $owner_id$" 1
	shows "$probes" "^$rebiaser_tid rebias $class_id$" 1
	shows "$probes" "^$revoker_tid bulk_revoke $class_id$" 1
	shows "$probes" "^$knocker_tid inflate $door_address$" 1
	shows "$probes" "^$main_pid deflate $door_address$" 1
	shows "$probes" "^$main_pid lease $leased_address$" 1
	shows "$probes" "^$main_pid recover $ledger_address $victim_pid $victim_tid$" 1

	ticket=$(sed -nE "/^$knocker_tid park /{s/.* //p;q}" "$probes")
	shows "$probes" "^$knocker_tid park $door_address 0 $ticket$" \
		"$(grep -c "^$knocker_tid unpark " "$probes")"
	shows "$probes" "^$knocker_tid unpark $door_address 0 $ticket$"
	shows "$probes" "^$listener_tid park $bell_address 1 $((ticket + 1))$"
	shows "$probes" "^$listener_tid unpark $bell_address 1 $((ticket + 1))$"
}

probes_with_the_module() {
	check_probes module
}

probes_with_futexes_and_no_module() {
	check_probes futex
	shows "$probes" "^$mourner_tid rescue $tomb_address$" 1
}

tap_run each_tracepoint_has_fired attach_and_detach contention wait_and_notify revocations death \
	each_probe_has_fired probes_with_the_module probes_with_futexes_and_no_module
