#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The marklock command with the module, against planted workloads.
# shellcheck disable=SC2154 # plant sets the variables
cd "$(dirname "$0")/../../.." || exit
. selftests/tools/common.sh
export MARKLOCK_BACKEND=module

who_finds_a_hold_by_bias_in_a_file() {
	who_finds_the_stopped_holder biased
}

who_asks_the_module() {
	local region

	region=$(new_path)
	plant stopped "$region"
	exits 0 marklock who
	text_is <<-EOF
		"orders" at $region+0x40, class "orders_class"
		    holder     pid $holder_pid tid $holder_tid "holder", stopped
		    contender  pid $first_pid tid $first_tid "first", sleeping, blocked for T
		    contender  pid $second_pid tid $second_tid "second", sleeping, blocked for T
		"queue" at $region+0x80, class "queue_class", not held
		    waiter     pid $waiter_pid tid $waiter_tid "waiter", sleeping, blocked for T
	EOF

	exits 0 marklock who --json "$first_pid"
	json_is '.locks | length == 1 and (.[0] | .name == "orders" and .totals.parks >= 2)'
	[[ ! -s $tmp/err ]]
}

# usage: shows_the_loan [PATH]
shows_the_loan() {
	marklock who "$@" >"$tmp/out" &&
		grep -q "tid $first_tid .*, lends priority 20 to the holder$" "$tmp/out" &&
		marklock who --json "$@" >"$tmp/out" &&
		json_is '.locks[0].contenders[0] | .priority == 20 and .lends' &&
		json_is '.locks[1].waiters[0] | .priority == 20 and (has("lends") | not)'
}

who_shows_who_lends_a_priority() {
	# shellcheck disable=SC2034 # for plant
	local region under=(chrt --fifo 20)

	region=$(new_path)
	plant stopped "$region"
	eventually shows_the_loan
	eventually shows_the_loan "$region"
}

who_shows_one_processs_private_locks() {
	local backend

	plant chain
	for backend in module futex; do
		MARKLOCK_BACKEND=$backend plant stopped
		exits 0 marklock who --json "$first_tid"
		json_is "[.locks[] | [.name, .process, .offset, .holder.tid]] ==
			[[\"orders\", $main_pid, $((orders_address)), $holder_tid],
			 [\"queue\", $main_pid, $((queue_address)), null],
			 [\"idle\", $main_pid, $((idle_address)), $loner_tid]] and
			(.locks[0].totals.parks >= 2) == (\"$backend\" == \"module\")"
	done
}

another_user_is_told_what_is_hidden() {
	plant deadlock
	exits 0 unprivileged marklock who
	text_is <<<'No thread is blocked in the module.'
	grep -q 'only your own' "$tmp/err"
	exits 6 unprivileged marklock deadlocks
	grep -q 'only your own' "$tmp/err"
	refuses 5 'run it as root' unprivileged marklock who "$main_pid"

	exits 6 setpriv --bounding-set -sys_ptrace marklock deadlocks
	grep -q 'only your own.*CAP_SYS_PTRACE' "$tmp/err"
	exits 6 unshare --pid --fork marklock deadlocks
	grep -q 'only this PID namespace' "$tmp/err"
}

the_module_finds_deadlocks() {
	local region

	region=$(new_path)
	plant chain "$region.chain"
	exits 0 marklock deadlocks
	text_is <<<'No deadlock.'
	[[ ! -s $tmp/err ]]

	plant deadlock "$region".{a,b,c}
	exits 1 marklock deadlocks --json
	the_ring_is_reported "\"$region."{a,b,c}\"

	plant deadlock
	exits 1 marklock deadlocks
	[[ $(grep -c '^Deadlock of 3 threads' "$tmp/out") == 2 ]]
	exits 1 marklock deadlocks --json "$main_pid"
	the_ring_is_reported null null null
}

# The guest's root is an overlay too, but that has no mount point to lose.
a_path_on_overlayfs_has_its_mount_point() {
	local top

	top=$(new_path)
	mkdir "$top"{,.lower,.upper,.work}
	mount -t overlay -o "lowerdir=$top.lower,upperdir=$top.upper,workdir=$top.work" overlay "$top"
	plant deadlock "$top/region"
	marklock deadlocks --json >"$tmp/by-module" || true
	marklock deadlocks --json "$top/region" >"$tmp/by-path" || true
	umount --lazy "$top"
	for view in module path; do
		cp "$tmp/by-$view" "$tmp/out"
		the_ring_is_reported "\"$top/region\""{,,}
	done
}

hostile_names_stay_text() {
	hostile_names_stay_text_in "$(hostile_path)"
}

top_ranks_the_hot_lock_above_waiters() {
	plant stopped "$(new_path)"
	kill_and_wait "$first_pid" "$second_pid"
	plant hot "$(new_path)"
	# shellcheck disable=SC2119 # with no argument it asks the module
	top_finds_the_hot_lock
	json_is '.locks[0].parks_per_second > 0 and .per_second.parks > 0 and
		(.locks[1] | .name == "queue" and .waiting == 1 and .blocked == 0)'
}

stats_count_what_was_planted() {
	local before name value

	before=$(marklock stats --json)
	"${BUILD:-build}/selftests/planted" -n 25 revocations "$(new_path)" >/dev/null
	exits 0 marklock stats --json
	json_is ".revocations - ($before).revocations == 25"

	exits 0 marklock stats
	diff <(cut -d ' ' -f 1 "$tmp/out") <(cut -d ' ' -f 1 /proc/marklock/stats)

	exits 0 marklock stats --prometheus
	grep -qx '# TYPE marklock_monitors gauge' "$tmp/out"
	grep -qx '# TYPE marklock_revocations_total counter' "$tmp/out"
	grep -qx "marklock_revocations_total $(sed -n 's/^revocations //p' /proc/marklock/stats)" \
		"$tmp/out"
	while read -r name value; do
		[[ $name =~ ^marklock_[a-z_]+$ && $value =~ ^[0-9]+$ ]]
		[[ $(<"$tmp/out") == *"# HELP $name "* ]]
	done < <(grep -v '^#' "$tmp/out")
}

tap_run who_finds_a_hold_by_bias_in_a_file who_asks_the_module who_shows_who_lends_a_priority \
	who_shows_one_processs_private_locks another_user_is_told_what_is_hidden \
	who_reads_a_region_whose_users_are_all_stopped_then_all_dead the_module_finds_deadlocks \
	who_shows_unrecoverable_locks_until_their_reset hold_keeps_others_out_and_outlives_signals \
	a_path_on_overlayfs_has_its_mount_point \
	hostile_names_stay_text top_ranks_the_hot_lock_above_waiters stats_count_what_was_planted
