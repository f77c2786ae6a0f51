#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# gdb's printer, on words of each kind, and on planted workloads, live and in a core file.
# shellcheck disable=SC2154 # the workload prints the variables
cd "$(dirname "$0")/../.." || exit
# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh

readonly PLANTED=${BUILD:-build}/selftests/planted

# usage: print_in FILE-OR-OPTION... -- EXPRESSION...
print_in() {
	local arguments=(-nx -batch -iex 'set debuginfod enabled off' -x tools/gdb/marklock-gdb.py)

	while [[ $1 != -- ]]; do
		arguments+=("$1")
		shift
	done
	for expression in "${@:2}"; do
		arguments+=(-ex "print $expression")
	done
	gdb "${arguments[@]}" 2>&1 | sed -n 's/^\$[0-9]* = //p; /Python Exception/p'
}

# Runs a workload under gdb until it is ready, as attaching may be forbidden, and prints its locks.
# usage: print_when_ready 'ARGUMENTS' OFFSET...
print_when_ready() {
	local offset locks=() data='(char *)(stage.regions[0] ? stage.regions[0]->data : private_data)'

	for offset in "${@:2}"; do
		locks+=("*(marklock_t *)($data + $offset)")
	done
	print_in "$PLANTED" -ex 'break announce_ready' -ex "run $1 >$tmp/answer" \
		-ex "gcore $tmp/core" -- "${locks[@]}" >"$tmp/printed"
	# shellcheck source=/dev/null
	. "$tmp/answer"
}

each_kind_of_word() {
	local word words=()

	for word in 0 0x18 0x8205 0x04000e5264008285 0x1234567800000019 0x04000800 0x04000a00 \
		0x8000012304000a00 0x0000002a04001c82 0x602 0x202 0x7f0000001003 7 0x101 \
		0x81 0x04000e5264007e05 0xe0002806 0x04000c06 0x206; do
		words+=("(marklock_t)(unsigned long)$word")
	done
	diff - <(print_in "$PLANTED" -- "${words[@]}") <<-EOF
		<anonymous>
		<anonymous, age 3>
		<anonymous, class 65>
		<biased to slot 1 generation 1, class 65, epoch 1>
		<unlocked, hash 0x12345678, age 3>
		<thin, held by slot 1 generation 1>
		<thin, bias revoked from slot 1 generation 1, which may hold it>
		<thin, bias revoked from slot 1 generation 1, which may hold it>
		<inflated, held by slot 3 generation 1, hash 0x2a>
		<inflated, inconsistent>
		<inflated, unrecoverable>
		<marked, forwarded to 0x7f0000001000>
		<no mark word: 0x7>
		<no mark word: 0x101>
		<unlocked>
		<leased to slot 1 generation 1>
		<inflated, open to readers>
		<inflated, closing for slot 1 generation 1>
		<no mark word: 0x206>
	EOF
}

private_locks_live_and_in_a_core() {
	print_when_ready stopped 64 128 192
	diff - "$tmp/printed" <<-EOF
		<"orders": inflated, held by pid $main_pid tid $holder_tid "holder", depth 1, 2 entering>
		<"queue": inflated, 1 waiting>
		<"idle": biased to pid $main_pid tid $loner_tid "loner", depth 1, class "idle_class">
	EOF
	print_in "$PLANTED" "$tmp/core" -- \
		"*(marklock_t *)"{"$orders_address","$queue_address","$idle_address"} |
		diff "$tmp/printed" -
}

readers_and_a_hold_in_both_modes() {
	local by

	print_when_ready '-n 300 readers' 64 128
	by="pid $main_pid tid"
	diff - "$tmp/printed" <<-EOF
		<"table": inflated, read by $by $idler_tid "idler", read by $by $reader_tid "reader", closing for $by $writer_tid "writer", 2 entering>
		<"index": inflated, held by $by $latecomer_tid "latecomer", depth 3 (1 shared), 1 entering>
	EOF
}

a_lock_in_a_region() {
	print_when_ready "deadlock $tmp/region" 64
	diff - "$tmp/printed" <<-EOF
		<"a": inflated, held by pid $alice_pid tid $alice_tid "alice", depth 1, 2 entering>
	EOF
}

# A core leaves out shared mappings of files, unless coredump_filter asks for them.
a_core_that_lacks_the_region_calls_no_lock_free() {
	local core=("$PLANTED" "$tmp/core")

	echo 0x33 >/proc/self/coredump_filter
	print_when_ready "deadlock $tmp/left-out" 64
	print_in "${core[@]}" -- "*(marklock_t *)$a_address" >"$tmp/printed"
	cat "$tmp/printed"
	grep -qE '^<(unknown: )?not in the core file' "$tmp/printed"

	# The kernel's cores name the mapping, and gdb then makes up its bytes.
	: >"$tmp/left-out"
	truncate -s 1G "$tmp/left-out"
	print_in "${core[@]}" -- "*(marklock_t *)$a_address" |
		diff <(echo '<unknown: not in the core file>') -
}

holds_that_have_spilled() {
	print_when_ready '-n 1000 many' 4096 $((4096 + 8 * 999))
	[[ $(grep -c "tid $hoarder_tid \"hoarder\", depth 1" "$tmp/printed") == 2 ]]
}

hostile_names_stay_text() {
	print_when_ready '-x stopped' 192
	grep -F '<"i\012\033[2J \"'\''\\=%s\377\303\251": biased to' "$tmp/printed"
}

a_stripped_library_leaves_the_words_fields() {
	objcopy --strip-all "${BUILD:-build}/libmarklock.so.1" "$tmp/libmarklock.so.1"
	print_in "$PLANTED" -ex "set environment LD_LIBRARY_PATH $tmp" -ex 'break announce_ready' \
		-ex 'run stopped >/dev/null' -- '*(marklock_t *)(private_data + 64)' |
		grep -xE '<inflated, bias revoked from slot [0-9]+ generation 32, which may hold it>'
}

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
tap_run each_kind_of_word private_locks_live_and_in_a_core a_lock_in_a_region \
	a_core_that_lacks_the_region_calls_no_lock_free readers_and_a_hold_in_both_modes \
	holds_that_have_spilled hostile_names_stay_text a_stripped_library_leaves_the_words_fields
