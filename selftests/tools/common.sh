# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash disable=SC2154 # plant sets the variables
# What the tests of the marklock command share, and the cases that both back ends must pass.
. selftests/support/tap.sh
. selftests/tools/workloads/planted.sh

export LC_ALL=C.UTF-8
tmp=$(mktemp -d -p /dev/shm)
trap 'rm -rf "$tmp"' EXIT

# A copy, since another user may not be able to reach the checkout.
chmod 755 "$tmp"
mkdir "$tmp/bin"
cp "${BUILD:-build}"/{marklock,libmarklock.so.1} "$tmp/bin"
PATH=$tmp/bin:$PATH

# What follows the first letter of each of `planted -x`'s names: as text, and in jq's language.
readonly HOSTILE_TEXT='\012\033[2J \"'\''\\=%s\377é'
readonly HOSTILE_JSON='"\n\u001b[2J \"'\''\\=%s\ufffdé"'

new_path() {
	mktemp -u -p "$tmp"
}

# usage: exits STATUS COMMAND...
#
# The command's output goes to $tmp/out and $tmp/err.
exits() {
	local status=0

	"${@:2}" >"$tmp/out" 2>"$tmp/err" || status=$?
	((status == $1)) || { echo "exit status $status from ${*:2}" && cat "$tmp"/{out,err} && false; }
}

# usage: refuses STATUS MESSAGE COMMAND...
refuses() {
	exits "$1" "${@:3}"
	[[ ! -s $tmp/out ]]
	grep -qF -- "$2" "$tmp/err" || { cat "$tmp/err" && false; }
}

# The output is JSON, of which the jq expression is true.
json_is() {
	[[ $(jq "$1" "$tmp/out") == true ]] || { head -c 4000 "$tmp/out" && false; }
}

# The output is the input, but for its durations, and for sleepers that were up for a recheck.
text_is() {
	diff - <(sed -E 's/for [0-9][0-9a-z.]+$/for T/; s/running, blocked/sleeping, blocked/' \
		"$tmp/out")
}

has_no_controls() {
	! LC_ALL=C grep -q '[[:cntrl:]]' "$@" && iconv -f UTF-8 -t UTF-8 "$@" >/dev/null
}

# Runs a command with no power to override a file's mode, or to look into root's processes.
unprivileged() {
	if ((EUID)); then
		"$@"
	else
		setpriv --reuid 65534 --regid 65534 --clear-groups "$@"
	fi
}

has_ended() {
	[[ ! -e /proc/$1 ]] || grep -qs '^State:.Z' "/proc/$1/status"
}

# They stop first, so that none recovers from the death of another.
kill_and_wait() {
	local pid

	kill -STOP "$@"
	for pid; do
		eventually grep -q '^State:.T' "/proc/$pid/status"
	done
	kill -KILL "$@"
	for pid; do
		eventually has_ended "$pid"
	done
} 2>/dev/null

# usage: who_finds_the_stopped_holder STATE, which is that of a lock that nobody else wants
who_finds_the_stopped_holder() {
	local region

	region=$(new_path)
	plant stopped "$region"
	exits 0 marklock who "$region"
	text_is <<-EOF
		"orders" at $region+0x40, class "orders_class", inflated
		    holder     pid $holder_pid tid $holder_tid "holder", stopped
		    contender  pid $first_pid tid $first_tid "first", sleeping, blocked for T
		    contender  pid $second_pid tid $second_tid "second", sleeping, blocked for T
		"queue" at $region+0x80, class "queue_class", inflated, not held
		    waiter     pid $waiter_pid tid $waiter_tid "waiter", sleeping, blocked for T
		"idle" at $region+0xc0, class "idle_class", $1
		    holder     pid $loner_pid tid $loner_tid "loner", sleeping
	EOF

	exits 0 marklock who --json "$region"
	json_is "(.locks[0] | .region == \"$region\" and .offset == 64 and .holder == {pid: $holder_pid,
			tid: $holder_tid, command: \"holder\", state: \"stopped\", depth: 1}) and
		([.locks[] | .contenders[], .waiters[]] | map(.tid) == [$first_tid, $second_tid,
			$waiter_tid] and (map(.blocked_ns) | . == (sort | reverse) and min > 0))"
}

who_reads_a_region_whose_users_are_all_stopped_then_all_dead() {
	local region before

	region=$(new_path)
	plant stopped "$region"
	kill -STOP "$main_pid" "$first_pid" "$second_pid" "$waiter_pid" "$loner_pid"
	eventually all_parties_are stopped "$region"

	kill_and_wait "$holder_pid" "$first_pid" "$second_pid" "$waiter_pid" "$loner_pid"
	kill_and_wait "$main_pid"
	chmod 444 "$region"
	before=$(cksum <"$region")
	exits 0 unprivileged marklock who --json "$region"
	json_is "[.locks[] | .holder // empty, .contenders[], .waiters[] | [.pid, .state]] ==
		([$holder_pid, $first_pid, $second_pid, $waiter_pid, $loner_pid] | map([., \"dead\"]))"
	[[ $(cksum <"$region") == "$before" ]]
}

all_parties_are() {
	[[ $(marklock who "$2" | grep -c "\", $1") == 5 ]]
}

# usage: the_ring_is_reported REGION-OF-A REGION-OF-B REGION-OF-C
the_ring_is_reported() {
	json_is ".deadlocks | length == 1 and (.[0].threads | sort_by(.command) |
		map([.pid, .tid, .wants.name, .wants.region, .wants.offset, .held_by.tid]) == [
			[$alice_pid, $alice_tid, \"b\", $2, $((b_offset)), $bob_tid],
			[$bob_pid, $bob_tid, \"c\", $3, $((c_offset)), $carol_tid],
			[$carol_pid, $carol_tid, \"a\", $1, $((a_offset)), $alice_tid]])"
}

deadlocks_are_found_in_files() {
	local region

	region=$(new_path)
	plant deadlock "$region"
	exits 1 marklock deadlocks --json "$region"
	the_ring_is_reported "\"$region\""{,,}

	plant deadlock "$region".{a,b,c}
	exits 1 marklock deadlocks --json "$region".{a,b,c}
	the_ring_is_reported "\"$region."{a,b,c}\"
	exits 1 marklock deadlocks --json "$bystander_pid"
	the_ring_is_reported "\"$region."{a,b,c}\"
	exits 6 marklock deadlocks "$region".{a,b}
	text_is <<<'No deadlock among the locks that could be seen.'
	grep -q "tid $bob_tid .* holds .* at $region.b+.* may be blocked" "$tmp/err"
}

# There are more of them than the deaths that a region remembers.
who_shows_unrecoverable_locks_until_their_reset() {
	local region

	region=$(new_path)
	"${BUILD:-build}/selftests/planted" -n 100 ruin "$region" >/dev/null
	exits 0 marklock who --json "$region"
	json_is '(.locks | all(.unrecoverable)) and [.locks[].offset] == [64, range(4096; 4896; 8)]'
	exits 0 marklock who "$region"
	grep -qE "^\"ledger\" at $region\+0x40, .*, unrecoverable$" "$tmp/out"
	refuses 3 'see marklock reset' marklock hold "$region" ledger -- echo ran

	exits 0 marklock reset "$region" ledger
	exits 0 marklock reset "$region" +0x1000
	exits 0 marklock reset "$region" 4104
	refuses 2 'is not unrecoverable' marklock reset "$region" ledger
	exits 0 marklock who --json "$region"
	json_is '[.locks[].offset] == [range(4112; 4896; 8)]'

	# Each try leaves the repair to the program.
	refuses 3 'yet to repair' marklock hold "$region" ledger -- echo ran
	refuses 3 'yet to repair' marklock hold "$region" ledger -- echo ran
}

# usage: has_parties COUNT REGION
has_parties() {
	[[ $(marklock who "$2" | grep -c '^    .*"marklock", sleeping') == "$1" ]]
}

hold_keeps_others_out_and_outlives_signals() {
	local region holder contender

	region=$(new_path)
	"${BUILD:-build}/selftests/planted" death "$region" >/dev/null
	exits 0 marklock hold "$region" ledger marklock who --json "$region"
	json_is '.locks | map([.name, .holder.command]) == [["ledger", "marklock"]]'
	exits 42 marklock hold "$region" 0x40 -- sh -c 'exit 42'
	refuses 127 'cannot run' marklock hold "$region" ledger -- no-such-program

	marklock hold "$region" ledger -- sleep 1000 &
	holder=$!
	planted_pids+=("$holder")
	trap unplant EXIT
	eventually has_parties 1 "$region"
	refuses 1 'another thread holds' marklock hold --nonblock "$region" ledger -- echo ran
	refuses 1 'another thread holds' marklock hold -w 20ms "$region" ledger -- echo ran

	marklock hold "$region" ledger -- touch "$region.ran" &
	contender=$!
	planted_pids+=("$contender")
	eventually has_parties 2 "$region"
	kill "$contender"
	exits 143 wait "$contender"
	[[ ! -e $region.ran ]]

	marklock hold "$region" ledger -- touch "$region.ran" &
	contender=$!
	planted_pids+=("$contender")
	eventually has_parties 2 "$region"
	kill "$holder"
	exits 143 wait "$holder"
	exits 0 wait "$contender"
	planted_pids=()
	[[ -e $region.ran ]]
}

# usage: hostile_names_stay_text_in REGION ARGUMENT...
hostile_names_stay_text_in() {
	local shown=${1%%$'\n'*}'\012\033[2J "\\\377' json="\"${1%%$'\n'*}\\n\\u001b[2J \\\"\\\\\\ufffd\""

	plant -x deadlock "$1"
	exits 0 marklock who "${@:2}"
	has_no_controls "$tmp/out"
	grep -qF "\"a$HOSTILE_TEXT\" at $shown+0x40, class \"a${HOSTILE_TEXT}_class\"" "$tmp/out"
	exits 1 marklock deadlocks "${@:2}"
	has_no_controls "$tmp/out"
	exits 0 marklock top -i 100ms "${@:2}"
	has_no_controls "$tmp/out"

	# A command's name has 15 bytes, so it ends in half a character.
	exits 0 marklock who --json "${@:2}"
	json_is ".locks[] | select(.offset == 64) | .region == $json and .name == \"a\" + $HOSTILE_JSON
		and .holder.command == \"a\" + ${HOSTILE_JSON}[:-1] + \"\\ufffd\""
}

hostile_path() {
	printf '%s\n\033[2J "\\\377' "$(new_path)"
}

# usage: top_finds_the_hot_lock ARGUMENT...
top_finds_the_hot_lock() {
	eventually sh -c 'marklock who "$@" | grep -q "^\"hot\""' - "$@"
	exits 0 marklock top --json "$@"
	json_is ".locks[0] | .name == \"hot\" and .blocked > 0 and .blocked <= 3 and .waiting == 0"
}
