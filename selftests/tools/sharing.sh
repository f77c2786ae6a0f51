# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # plant sets the variables
# The cases about readers that both back ends must pass. They follow common.sh.

shows_the_readers() {
	json_is ".locks[] | select(.name == \"table\") | .holder == null and
		(.readers | map(.tid) | sort) == ([$idler_tid, $reader_tid] | sort) and
		(.contenders | map([.tid, .closing]) | sort) ==
			([[$writer_tid, true], [$latecomer_tid, null]] | sort)"
}

the_cycle_is_reported() {
	json_is ".deadlocks | map(.threads | sort_by(.command) |
		map([.tid, .wants.name, .behind, .held_by.tid])) == [[
			[$latecomer_tid, \"table\", \"contender\", $writer_tid],
			[$reader_tid, \"index\", \"holder\", $latecomer_tid],
			[$writer_tid, \"table\", \"reader\", $reader_tid]]]"
}

who_and_top_show_each_live_reader() {
	local region

	region=$(new_path)
	plant read-chain "$region"
	exits 0 marklock who --json "$region"
	shows_the_readers
	json_is '[.locks[] | .holder // empty | [.depth, .shared_depth]] == [[3, 1]]'
	exits 0 marklock who "$region"
	grep -q '^"table" at .*, inflated, shared$' "$tmp/out"
	grep -qx "    reader     pid $reader_pid tid $reader_tid \"reader\", sleeping, depth 2" "$tmp/out"
	grep -q "^    contender  .* \"writer\", .*, waits for the readers, blocked for" "$tmp/out"
	grep -q '^    holder .* "latecomer", .*, depth 3, 1 shared$' "$tmp/out"

	exits 0 marklock top --json -i 100ms "$region"
	json_is ".locks | map([.holder, .blocked, (.readers | length)]) == [[null, 2, 2]]"
	exits 0 marklock top -i 100ms "$region"
	grep -qE " shared .*, read by ($idler_tid $reader_tid|$reader_tid $idler_tid)$" "$tmp/out"

	plant -n 2000 read-chain
	exits 0 marklock who --json "$main_pid"
	shows_the_readers
}

a_cycle_through_a_reader_is_found_and_a_chain_is_clear() {
	local region

	region=$(new_path)
	plant read-chain
	exits 0 marklock deadlocks "$main_pid"
	plant -n 2000 readers
	exits 1 marklock deadlocks --json "$main_pid"
	the_cycle_is_reported

	plant readers "$region".{table,index}
	exits 1 marklock deadlocks --json "$region".{table,index}
	the_cycle_is_reported
	exits 1 marklock deadlocks "$region".{table,index}
	grep -qx "      read by  pid $reader_pid tid $reader_tid \"reader\"" "$tmp/out"
	grep -qx "      behind   pid $writer_pid tid $writer_tid \"writer\"" "$tmp/out"
}

# usage: churn_is_no_deadlock ARGUMENT...
churn_is_no_deadlock() {
	local round

	eventually sh -c 'marklock who "$@" | grep -q "waits for the readers"' - "$@"
	for ((round = 0; round < 12; round++)); do
		exits 0 marklock deadlocks "$@"
	done
}

readers_and_writers_that_keep_to_one_order_are_no_deadlock() {
	plant read-churn
	churn_is_no_deadlock "$main_pid"
}

# usage: hold_in_background PARTIES REGION ARGUMENT...; sets $started
hold_in_background() {
	marklock hold "${@:3}" &
	started=$!
	planted_pids+=("$started")
	trap unplant EXIT
	eventually has_parties "$1" "$2"
}

hold_shares_with_readers_and_keeps_out_writers() {
	local region reader writer

	region=$(new_path)
	"${BUILD:-build}/selftests/planted" death "$region" >/dev/null
	hold_in_background 1 "$region" --shared "$region" ledger -- sleep 1000
	reader=$started
	exits 0 marklock hold -s -n "$region" ledger marklock who --json "$region"
	json_is '.locks | map([.holder, (.readers | length)]) == [[null, 2]]'
	exits 42 marklock hold -s "$region" ledger -- sh -c 'exit 42'
	refuses 1 'another thread holds' marklock hold -n "$region" ledger -- echo ran

	hold_in_background 2 "$region" "$region" ledger -- touch "$region.written"
	writer=$started
	refuses 1 'another thread holds' marklock hold -s -n "$region" ledger -- echo ran
	refuses 1 'another thread holds' marklock hold -s -w 20ms "$region" ledger -- echo ran
	hold_in_background 3 "$region" -s "$region" ledger -- touch "$region.ran"
	kill "$started"
	exits 143 wait "$started"
	[[ ! -e $region.ran && ! -e $region.written ]]

	hold_in_background 3 "$region" -s "$region" ledger -- test -e "$region.written"
	kill -KILL "$reader"
	exits 137 wait "$reader"
	exits 0 wait "$writer"
	exits 0 wait "$started"
	planted_pids=()
}

a_shared_hold_leaves_a_repair_to_the_program() {
	local region

	region=$(new_path)
	"${BUILD:-build}/selftests/planted" ruin "$region" >/dev/null
	refuses 3 'see marklock reset' marklock hold -s "$region" ledger -- echo ran
	exits 0 marklock reset "$region" ledger
	refuses 3 'yet to repair' marklock hold -s "$region" ledger -- echo ran
	refuses 3 'yet to repair' marklock hold -s "$region" ledger -- echo ran
}

# shellcheck disable=SC2034 # for tap_run
readonly SHARING_CASES=(who_and_top_show_each_live_reader
	readers_and_writers_that_keep_to_one_order_are_no_deadlock
	a_cycle_through_a_reader_is_found_and_a_chain_is_clear
	hold_shares_with_readers_and_keeps_out_writers a_shared_hold_leaves_a_repair_to_the_program)
