#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A process that CRIU brings back is not taken for dead. CRIU needs a guest's privilege, and cannot
# save the module's device, so this runs on futexes. The debug kernel lacks much that CRIU uses.
cd "$(dirname "$0")/../../.." || exit
# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh

readonly PROGRAM=${BUILD:-build}/selftests/processes-checkpointed
export MARKLOCK_BACKEND=futex

# Bounded, so that a hang of CRIU's own is told from one of the program's.
criu() {
	timeout -s KILL 120 criu "$@"
}

# usage: checkpoint idle|holding|copying
checkpoint() {
	dir=$(mktemp -d -p "$tmp")
	setsid "$PROGRAM" "$dir/region" "$1" </dev/null &>"$dir/said" &
	pid=$!
	trap 'kill -KILL "$pid" 2>/dev/null || true' EXIT
	eventually grep -qs ready "$dir/said"
	criu dump --file-locks -t "$pid" -D "$dir"
	wait "$pid" 2>/dev/null || true
}

restore() {
	criu restore --file-locks -d -D "$dir"
}

try_gives() {
	[[ $("$PROGRAM" "$dir/region" try) == "$1" ]]
}

holds_until_killed() {
	kill -USR1 "$pid"
	eventually grep -q entered "$dir/said"
	grep -qx 'entered 0' "$dir/said"
	try_gives EBUSY
	kill -KILL "$pid"
	eventually try_gives EOWNERDEAD
}

an_idle_process_locks_again() {
	checkpoint idle
	restore
	holds_until_killed
}

a_holder_still_holds() {
	checkpoint holding
	restore
	try_gives EBUSY
	holds_until_killed
}

also_for_another_pid_namespace() {
	checkpoint holding
	restore
	[[ $(unshare --pid --fork --mount-proc "$PROGRAM" "$dir/region" try) == EBUSY ]]
}

so_does_one_that_has_read_the_file() {
	checkpoint copying
	restore
	try_gives EBUSY
	holds_until_killed
}

a_holder_whose_lock_was_recovered_stays_away() {
	checkpoint holding
	try_gives EOWNERDEAD
	restore &>"$dir/refusal" && return 1
	grep -q 'has bad size' "$dir/refusal"
}

# CRIU tries out the kernel's networking when it starts.
for module in /run/guest/modules/criu/*.ko; do
	insmod "$module" || echo "# $module does not load; if it is missing, remove build/kernel"
done
/run/guest/busybox ip link set lo up || exit

tmp=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$tmp"' EXIT
tap_run an_idle_process_locks_again a_holder_still_holds also_for_another_pid_namespace \
	so_does_one_that_has_read_the_file a_holder_whose_lock_was_recovered_stays_away
