#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The marklock command on locks in shared mode, without the module.
# shellcheck disable=SC2154 # plant sets the variables
cd "$(dirname "$0")/../.." || exit
. selftests/tools/common.sh
. selftests/tools/sharing.sh
export MARKLOCK_BACKEND=futex

who_finds_the_readers_in_a_core() {
	plant readers
	gcore -o "$tmp/core" "$main_pid" >"$tmp/gcore" 2>&1 || { cat "$tmp/gcore" && false; }
	exits 0 marklock who --json "$tmp/core.$main_pid"
	shows_the_readers
}

a_reader_that_is_blocked_out_of_sight_is_no_all_clear() {
	local region

	region=$(new_path)
	plant readers "$region".{table,index}
	exits 6 marklock deadlocks "$region.table"
	grep -q "tid $reader_tid .* reads \"table\" .* may be blocked" "$tmp/err"
}

tap_run "${SHARING_CASES[@]}" who_finds_the_readers_in_a_core \
	a_reader_that_is_blocked_out_of_sight_is_no_all_clear
