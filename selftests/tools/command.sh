#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The marklock command without the module, against planted workloads.
# shellcheck disable=SC2154 # plant sets the variables
cd "$(dirname "$0")/../.." || exit
. selftests/tools/common.sh
export MARKLOCK_BACKEND=futex

every_command_has_help_with_examples() {
	local command

	exits 0 marklock --help
	cp "$tmp/out" "$tmp/help"
	grep -q '^Exit status' "$tmp/help"
	marklock help | cmp - "$tmp/help"
	for command in who top deadlocks stats decode trace; do
		grep -q "^  $command " "$tmp/help"
		exits 0 marklock "$command" --help
		grep -q "^  marklock $command" "$tmp/out"
		grep -q -- --json "$tmp/out"
		marklock help "$command" | cmp - "$tmp/out"
	done
}

the_man_page_has_every_command_and_option() {
	local page command option

	shopt -s nullglob
	page=$(mandoc -T ascii docs/man/marklock{,-*}.1 | sed 's/.\x08//g')
	for command in $(marklock --help | sed -n '/Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p'); do
		grep -q "^ *marklock $command" <<<"$page" || { echo "no $command" && false; }
		for option in $(marklock "$command" --help | grep -oP '^ +(-., )?\K--[a-z-]+'); do
			grep -qF -- "$option" <<<"$page" || { echo "no $command $option" && false; }
		done
	done
}

bad_usage_is_named() {
	refuses 2 Usage: marklock
	refuses 2 "no command 'w\\033ho'" marklock $'w\eho'
	refuses 2 "'--bogus'" marklock who --bogus
	refuses 2 "'0' is neither" marklock who 0
	refuses 2 "'' is neither" marklock who ''
	refuses 2 "',' is neither" marklock who ,
	refuses 2 pidof marklock who no-such-server
	refuses 2 'no process 2147483647' marklock who 2147483647
	refuses 2 "not '0'" marklock top -n 0
	refuses 2 "not '-1'" marklock top -i -1
	refuses 2 "not 'nan'" marklock top -i nan
	refuses 2 "not '1 week'" marklock top -i '1 week'
	refuses 2 'exclude each other' marklock stats --json --prometheus
	refuses 3 'cannot write' sh -c 'marklock decode 1 >/dev/full'
}

a_file_that_is_no_region_is_named() {
	local region

	region=$(new_path)
	refuses 2 'No such file' marklock who "$region"
	refuses 2 'not a regular file' marklock who "$tmp"
	refuses 2 'not a marklock region' marklock deadlocks Makefile
	mkfifo "$region.fifo"
	refuses 2 'not a regular file' marklock top "$region.fifo"
	: >"$region.empty"
	refuses 2 'not been made into a region' marklock stats "$region.empty"

	"${BUILD:-build}/selftests/planted" -n 1 hot "$region" >/dev/null
	truncate -s 1M "$region"
	refuses 3 truncated marklock who "$region"
	chmod 0 "$region"
	refuses 5 'run it as root' unprivileged marklock who "$region"
	refuses 5 'look into process 1' unprivileged marklock who 1
}

the_missing_module_is_named() {
	local command

	for command in who top deadlocks stats; do
		refuses 4 'modprobe marklock' marklock "$command" --json
	done
}

who_finds_the_stopped_holder_in_a_file() {
	who_finds_the_stopped_holder thin
}

who_finds_a_processs_regions_even_when_deleted() {
	local region

	region=$(new_path)
	plant deadlock "$region".{a,b,c}
	rm "$region.b"
	exits 0 marklock who --json " $alice_pid"$'\r\n'
	json_is "[.locks[] | [.name, .region]] ==
		[[\"b\", \"$region.b (deleted)\"], [\"a\", \"$region.a\"]]"
	[[ ! -s $tmp/err ]]

	exits 0 marklock who --json "$alice_pid, $main_pid"$'\n'"$bob_pid"
	json_is '[.locks[].name] == ["b", "c", "a"]'
}

who_forgets_a_death_that_was_recovered_from() {
	local region

	region=$(new_path)
	"${BUILD:-build}/selftests/planted" death "$region" >/dev/null
	exits 0 marklock who "$region"
	text_is <<<'No lock is held, and no thread is blocked.'
	exits 0 marklock stats --json "$region"
	json_is '.recoveries == 1 and .parks >= 1 and .revocations == 0 and .leases == 0'
	exits 0 marklock stats --prometheus "$region"
	grep -qxF "marklock_region_recoveries_total{region=\"$region\"} 1" "$tmp/out"
}

who_reads_a_region_over_a_programs_own_mapping() {
	local table

	table=$(new_path)
	"${BUILD:-build}/examples/kvtable" "$table" put key value
	exits 0 marklock who --json "$table.lock"
	json_is '.locks == []'
}

who_lists_a_hundred_thousand_holds() {
	local region

	region=$(new_path)
	plant -n 100000 many "$region"
	exits 0 marklock who "$region"
	[[ $(grep -c "holder     pid $hoarder_pid " "$tmp/out") == 100000 ]]
	diff <(grep -o '+0x[0-9a-f]*' "$tmp/out") <(seq 4096 8 804088 | xargs printf '+0x%x\n')
}

# Both workloads have the same IDs as their own, and others as we see them.
who_translates_ids_from_other_namespaces() {
	local region pid

	region=$(new_path)
	under=(unshare --map-root-user --pid --fork --kill-child --mount-proc)
	plant deadlock "$region.other"
	plant stopped "$region"
	((holder_pid < 10))

	exits 0 marklock who --json "$region"
	json_is '.locks[0].holder | .state == "stopped" and .own_ids == null'
	pid=$(jq '.locks[0].holder.pid' "$tmp/out")
	grep -qP "^NSpid:.*\t$pid\t$holder_pid$" "/proc/$pid/status"
	grep -qx holder "/proc/$pid/comm"

	# From a third namespace they cannot be seen at all.
	exits 0 "${under[@]}" marklock who "$region"
	grep -qF "pid $holder_pid tid $holder_tid \"holder\" (its own IDs), alive" "$tmp/out"
	exits 1 "${under[@]}" marklock deadlocks "$region" "$region.other"
	[[ $(grep -c ^Deadlock "$tmp/out") == 1 ]]
}

a_deadlock_reads_well() {
	local region

	region=$(new_path)
	plant deadlock "$region"
	exits 1 marklock deadlocks "$region"
	[[ $(wc -l <"$tmp/out") == 10 && $(head -1 "$tmp/out") == 'Deadlock of 3 threads:' ]]
	grep -A2 '^  pid .*"bob"' "$tmp/out" >"$tmp/bob"
	mv "$tmp/bob" "$tmp/out"
	text_is <<-EOF
		  pid $bob_pid tid $bob_tid "bob", sleeping, blocked for T
		      wants    "c" at $region+0xc0, class "c_class"
		      held by  pid $carol_pid tid $carol_tid "carol"
	EOF
}

no_false_deadlock() {
	local region

	region=$(new_path)
	plant chain "$region.chain"
	plant hot "$region.hot"
	plant deadlock "$region.dead"
	kill_and_wait "$alice_pid" "$bob_pid" "$carol_pid" "$bystander_pid"
	for _ in {1..20}; do
		exits 0 marklock deadlocks "$region".*
		text_is <<<'No deadlock.'
	done
}

a_partial_view_is_no_all_clear() {
	local region

	region=$(new_path)
	plant chain "$region"
	exits 4 marklock deadlocks --json "$alice_pid" $$
	json_is '. == {deadlocks: [], partial: true}'
	grep -q "private locks of process $$" "$tmp/err"
	exits 0 marklock deadlocks --json "$region"
	json_is '. == {deadlocks: [], partial: false}'
	exits 2 marklock deadlocks "$region" "$region.missing"
	text_is <<<'No deadlock among the locks that could be seen.'
}

an_unreadable_process_hides_no_other() {
	local region

	region=$(new_path)
	plant deadlock "$region"
	# It is gone, or it uses no lock.
	for pid in 2147483647 $$; do
		exits 1 marklock deadlocks --json "$pid $alice_pid"
		the_ring_is_reported "\"$region\""{,,}
		grep -q "process $pid" "$tmp/err"
	done
	exits 2 marklock who 2147483647 "$alice_pid"
	grep -q "holder  *pid $alice_pid " "$tmp/out"
	exits 2 marklock top -i 50ms 2147483647 "$region"
	grep -q '"a" at' "$tmp/out"
}

hold_and_reset_name_what_is_wrong() {
	local region

	region=$(new_path)
	refuses 2 "$region" marklock reset "$region" 0
	[[ ! -e $region ]]
	"${BUILD:-build}/selftests/planted" ruin "$region" >/dev/null
	refuses 2 'which lock' marklock reset "$region"
	refuses 2 'which command' marklock hold "$region" ledger --
	refuses 2 "not 'soon'" marklock hold -w soon "$region" ledger true
	refuses 2 "no lock named 'legder'" marklock reset "$region" legder
	refuses 2 "no lock named ''" marklock reset "$region" ''
	refuses 2 'several locks' marklock hold "$region" twin true
	for offset in 4 -8 0x7ffffffffffffff8; do
		refuses 2 'multiple of 8' marklock reset -- "$region" "$offset"
	done
	chmod 444 "$region"
	refuses 5 'run it as root' unprivileged marklock reset "$region" ledger

	"${BUILD:-build}/examples/kvtable" "$region.table" put key value
	refuses 2 "mapping of the program's own" marklock hold "$region.table.lock" 0 true
}

hostile_names_stay_text() {
	local region

	region=$(hostile_path)
	hostile_names_stay_text_in "$region" "$region"
	LC_ALL=C exits 0 marklock who "$region"
	grep -qF '\377\303\251' "$tmp/out"
	exits 0 marklock stats --prometheus "$region"
	has_no_controls "$tmp/out"
	grep -qF $'\\n\ufffd[2J \\"\\\\\ufffd"} 0' "$tmp/out"
}

top_into_a_pipe() {
	local region

	region=$(new_path)
	plant hot "$region"
	top_finds_the_hot_lock "$region"
	exits 0 marklock top -n 3 -i '50 MS' "$region"
	[[ $(grep -c ^BLOCKED "$tmp/out") == 3 ]]
	has_no_controls "$tmp/out"
}

in_tmux() {
	tmux -u -f /dev/null -S "$tmp/tmux" "$@"
}

screen_has() {
	in_tmux capture-pane -p >"$tmp/screen" && grep -q -- "$1" "$tmp/screen"
}

terminal_modes() {
	stty -g -F "$(in_tmux display -p '#{pane_tty}')"
	in_tmux display -p '#{cursor_flag}'
}

terminal_is_as() {
	[[ $(terminal_modes) == "$1" ]]
}

top_on_a_terminal() {
	local region usual

	region=$(new_path)
	plant stopped "$region"
	trap 'in_tmux kill-server; unplant' EXIT
	in_tmux new-session -d -x 150 -y 20 'PS1=ready: bash --norc --noediting +o history'
	eventually screen_has ready:
	usual=$(terminal_modes)

	in_tmux send-keys "marklock top -i 100ms $region" Enter
	eventually screen_has "^ *2.0 *0.0 .* $holder_tid stopped  \"orders\" at $region+0x40"
	in_tmux resize-window -x 56 -y 5
	eventually screen_has ' stopped  "order$'
	in_tmux resize-window -x 150 -y 20
	eventually screen_has '"queue" at'

	in_tmux send-keys C-z
	eventually screen_has Stopped
	eventually terminal_is_as "$usual"
	in_tmux send-keys "fg; echo status \$?" Enter
	eventually eval "! terminal_is_as '$usual'"
	in_tmux send-keys q
	eventually screen_has 'status 0'
	terminal_is_as "$usual"

	in_tmux send-keys "marklock top -i 1h $region" Enter
	eventually screen_has Sampling
	in_tmux send-keys C-c
	eventually terminal_is_as "$usual"
}

the_installed_command_finds_its_library() {
	local prefix="$tmp/a prefix"

	make -s BUILD="${BUILD:-build}" PREFIX="$prefix" BINDIR="$prefix/x/bin" LIBDIR="$prefix/lib64" \
		LDCONFIG=: install-lib install-command install-gdb
	mv "$prefix" "$tmp/moved"
	exits 0 "$tmp/moved/x/bin/marklock" decode 1
	ldd "$tmp/moved/x/bin/marklock" | grep -F "=> $tmp/moved/" >/dev/null
	cmp tools/gdb/marklock-gdb.py "$tmp/moved/share/gdb/auto-load/$prefix"/lib64/*-gdb.py
}

tap_run every_command_has_help_with_examples the_man_page_has_every_command_and_option \
	bad_usage_is_named a_file_that_is_no_region_is_named the_missing_module_is_named \
	who_finds_the_stopped_holder_in_a_file \
	who_reads_a_region_whose_users_are_all_stopped_then_all_dead \
	who_finds_a_processs_regions_even_when_deleted who_forgets_a_death_that_was_recovered_from \
	who_reads_a_region_over_a_programs_own_mapping who_lists_a_hundred_thousand_holds \
	who_translates_ids_from_other_namespaces deadlocks_are_found_in_files a_deadlock_reads_well \
	a_partial_view_is_no_all_clear an_unreadable_process_hides_no_other \
	who_shows_unrecoverable_locks_until_their_reset hold_keeps_others_out_and_outlives_signals \
	hold_and_reset_name_what_is_wrong no_false_deadlock hostile_names_stay_text top_into_a_pipe top_on_a_terminal \
	the_installed_command_finds_its_library
