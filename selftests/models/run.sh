#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# usage: run.sh [--large] [PATTERN]
#
# Checks the Spin models in selftests/models, and that their broken variants fail. --large runs
# the larger bounds in place of the quick ones. PATTERN picks checks by a part of their names.
set -euo pipefail

readonly SMALL_BIAS='bias ROLES EPOCHS=2 CHANGES=2 FINISHERS=1 DEPTH=2'

# Each check is its expected result, a model, and the model's switches.
readonly QUICK=(
	"holds $SMALL_BIAS"
	"asserts $SMALL_BIAS NO_TAKER_WAIT"
	"asserts $SMALL_BIAS NO_SETTLE_HANDSHAKE"
	"asserts $SMALL_BIAS NO_STAMP"
	"asserts $SMALL_BIAS NO_FORGET"
	"asserts $SMALL_BIAS NO_SECOND_LOOK"
	'holds lease DEATH'
	'holds lease MOVED'
	'holds lease THREADS=3 LESSEES=1'
	'asserts lease NO_GUARD'
	'asserts lease NO_SECOND_LOOK'
	'asserts lease THREADS=3 LESSEES=1 COUNT_FIRST'
	'asserts lease EARLY_END'
	'asserts lease MOVED BARE_MOVE'
	'holds thin TIMED=2'
	'holds thin THREADS=2 AGAIN=1 HASH TIMED=2 STARVE=2'
	'holds thin THREADS=2 BIAS HASH STARVE=2'
	'holds thin THREADS=2 AGAIN=1 TIMED=2 TIMESLICE'
	'hangs thin THREADS=2 NO_HANDSHAKE'
	'hangs thin NO_PASS_ON'
	'hangs thin BLIND_MARK'
	'hangs thin THREADS=2 TIMESLICE NO_GRACE'
	'holds thin THREADS=2 NO_BARRIER AGAIN=1 HASH'
	'hangs thin THREADS=2 NO_BARRIER NO_SECOND_LOOK'
	'holds thin THREADS=2 LEASE AGAIN=2 TIMED=2 TIMESLICE'
	'hangs thin THREADS=2 LEASE AGAIN=1 NO_REQUEST'
	'holds thin REAL_TIME=2'
	'holds readers UNLIST TURN GIVE_UP DEATH'
	'holds readers THREADS=3 ROUNDS=1 GIVE_UP DEATH START=2'
	'asserts readers START=2 NO_HANDSHAKE'
	'asserts readers NO_FENCE'
	'asserts readers ROUNDS=3 UNLIST NO_FLAG'
	'asserts readers START=2 GIVE_UP LOW_TRUST'
	'hangs readers THREADS=3 ROUNDS=1 NO_KICK'
	'hangs readers THREADS=3 ROUNDS=1 NO_PASS_ON'
	'holds rwlock ROUNDS=3 STRANGER GIVE_UP'
	'holds rwlock THREADS=3 ROUNDS=1 WRITERS_FIRST GIVE_UP'
	'hangs rwlock NO_HANDSHAKE'
	'hangs rwlock NO_BELL'
	'asserts rwlock ROUNDS=3 NO_SECOND_LOOK'
	'holds holder'
	'asserts holder ROUNDS=1'
	'holds wait TIMED=1 INTERRUPT=2'
	'holds wait DEATH'
	'holds wait DEATH MODULE ASLEEP ALL'
	'asserts wait DEATH MODULE ASLEEP ALL NO_UNPARK'
	'asserts wait DEATH MODULE ASLEEP WAITERS=3 TIMED=2 LATE_RECOVER'
	'holds wait DEATH LEASE ASLEEP'
	'asserts wait DEATH LEASE ASLEEP KEEPS_LEASE'
	'asserts wait TIMED=1 BLIND_TIMEOUT'
	'asserts wait DEATH NO_PASS_ON'
	'holds forward DEAD=1 SLOTS=3'
	'holds forward FORWARDERS=1'
	'asserts forward CLEAR_FIRST'
	'asserts forward NO_ACKNOWLEDGE'
	'asserts forward NO_SECOND_LOOK'
	'holds queue MODULE TIMED=2'
	'holds queue MODULE WAITERS=1 CELLS=1 STOPPED=2'
	'holds queue TIMED=2'
	'holds queue CELLS=0 REQUEUE=2'
	'asserts queue THREADS=2 WAITERS=1 CELLS=0 REQUEUE=2 COUNT_DIPS'
	'asserts queue MODULE CELL_FIRST'
	'asserts queue MODULE WAITERS=0 STOPPED=2 NO_PASS_OVER'
	'asserts queue TIMED=2 TRUST_QUEUE'
	'holds loan HOG'
	'holds loan HOG ACROSS'
	'holds loan RIVAL=0'
	'asserts loan HOG NO_ALERT'
	'asserts loan HOG ACROSS OWN_BOOSTS'
	'hangs loan LATE_OFFER'
	'holds watch'
	'asserts watch NO_HAND_OVER'
	'asserts watch LATE_LISTING'
	'holds roster'
	'asserts roster BLIND_STORE'
	'asserts roster NO_COUNT'
	'hangs roster LATE_STATE'
	'hangs roster EARLY_ROUSE'
	'holds handshake'
	'asserts handshake ON_CPU_ONLY'
)

readonly LARGE=(
	'holds bias ROLES CHANGES=4 FINISHERS=1 DEPTH=3'
	'holds bias ROLES EPOCHS=2 CHANGES=2 DEPTH=1'
	'holds bias EPOCHS=2 CHANGES=2 FINISHERS=1 DEPTH=2'
	"asserts $SMALL_BIAS WORD_FIRST"
	"asserts $SMALL_BIAS NO_BULK_HANDSHAKE"
	'holds lease THREADS=3 LESSEES=2 DEPTH=2 DEATH'
	'asserts lease NO_HANDSHAKE'
	'asserts lease DEATH LATE_RECORD'
	'asserts lease DEATH LATE_CLEAR'
	'holds thin TIMED=2 STARVE=2'
	'holds thin LOOK=3'
	'holds thin AGAIN=1'
	'holds thin BIAS'
	'holds thin THREADS=2 AGAIN=2 ROUNDS=2 HASH TIMED=2 STARVE=2'
	'holds thin NO_BARRIER'
	'holds thin NO_BARRIER TIMED=2'
	'holds thin TIMESLICE'
	'holds thin TIMESLICE TIMED=2'
	'holds thin KICK=2'
	'holds thin LEASE AGAIN=1'
	'holds thin THREADS=2 LEASE AGAIN=1 HASH'
	'hangs thin REAL_TIME=2 AGAIN=1 NO_WAY_BACK'
	'hangs thin AGAIN=1 TIMED=2 SILENT_TIMEOUT'
	'hangs thin THREADS=2 BIAS NO_HANDSHAKE'
	'asserts thin THREADS=2 HASH WIDE_EXIT'
	'holds readers ROUNDS=3 UNLIST TURN GIVE_UP DEATH'
	'asserts holder NO_COUNT'
	'asserts holder STRAY'
	'holds wait DEATH MODULE TIMED=1'
	'holds wait DEATH MODULE UNLOCKED'
	'holds wait DEATH MODULE ASLEEP WAITERS=3 TIMED=2'
	'holds wait DEATH ALL'
	'holds wait DEATH LEASE MODULE'
	'holds wait DEATH INTERRUPT=1'
	'holds wait MODULE UNLOCKED TIMED=1 INTERRUPT=1'
	'asserts wait NO_REQUEST'
	'asserts wait INTERRUPT=1 NO_KICK'
	'asserts wait DEATH NO_NOTIFY_TICKET'
	'asserts wait DEATH NO_WATCH'
	'asserts wait DEATH MODULE NO_WAY_BACK'
	'holds forward'
	'holds queue MODULE WAITERS=0 STOPPED=2'
	'holds queue MODULE WAITERS=1 TIMED=2'
	'holds queue MODULE ALL CELLS=1 TIMED=2'
	'holds queue MODULE ALL UNLOCKED STOPPED=2'
	'holds queue MODULE UNLOCKED CELLS=0 TIMED=2'
	'holds queue MODULE CELLS=0 REQUEUE=2'
	'holds queue ALL CELLS=1'
	'holds queue WAITERS=0 STOPPED=2 BUSY'
	'holds queue WAITERS=1 CELLS=1 TIMED=2 BUSY'
	'holds queue ALL UNLOCKED TIMED=2 BUSY'
	'holds queue UNLOCKED TIMED=2 STOPPED=3'
	'asserts queue CELL_FIRST'
	'asserts queue COUNT_FIRST'
	'asserts queue CELLS=0 NO_STRAYS'
	'asserts queue WAITERS=0 STOPPED=2 NO_PASS_OVER'
	'asserts queue MODULE THREADS=2 WAITERS=1 LATE_VERDICT'
	'holds loan'
	'holds loan ACROSS'
	'holds loan RIVAL=1'
	'asserts loan HOG EARLY_BOOSTS'
	'asserts loan HOG ACROSS LATE_ALARMS'
	'hangs loan RIVAL=0 NO_END_LOANS'
	'holds watch THREADS=4'
	'holds watch ROUNDS=2 CROWD=1'
	'asserts watch LAST_RESIGNS'
	'asserts watch BARE_WAKE'
	'holds handshake CPUS=4'
	'asserts handshake NO_FIRST_FENCE'
	'asserts handshake EARLY_CPU'
)

readonly MEMORY_MB=3500 DEPTH=2000000

models=$(cd "$(dirname "$0")" && pwd)
readonly models

# Search the model $1 with the switches that follow, in the current directory.
search() {
	local switches=("${@:2}") options=(-n "-m$DEPTH" -w22)

	# These models have threads that die or stop, and judge their states themselves.
	[[ ! $1 =~ ^(wait|forward|queue|lease)$ ]] || options+=(-E)
	cp "$models/$1.pml" . &&
		spin "${switches[@]/#/-D}" -a "$1.pml" &&
		cc "$optimize" -w -DSAFETY -DNOFAIR -DMEMLIM=$MEMORY_MB -o pan pan.c &&
		./pan "${options[@]}"
}

# What the log $1 shows. Spin reports no errors even when it has cut a search short.
result_of() {
	if grep -q '^pan:1: assertion violated' "$1"; then
		echo asserts
	elif grep -q '^pan:1: invalid end state' "$1"; then
		echo hangs
	elif grep -Eq 'too small|not completed|out of memory|MEMLIM' "$1"; then
		echo 'is incomplete'
	elif grep -q 'errors: 0$' "$1"; then
		echo holds
	else
		echo 'does not run'
	fi
}

check() {
	local number=$1 expected=$2 name=${*:3} directory result optimize=-O1

	# Most broken variants fail in less time than optimizing takes.
	[[ $expected == holds ]] || optimize=-O0
	directory=${BUILD:-build}/models/${name// /-}
	mkdir -p "$directory"
	(cd "$directory" && search "${@:3}") >"$directory/log" 2>&1 || true
	result=$(result_of "$directory/log")

	if [[ $result != "$expected" ]]; then
		sed 's/^/# /' "$directory/log"
		echo "not ok $number $name $expected: it $result, see $directory"
		return 1
	fi
	sed -n 's/^ *\(.*\) states, stored.*/# \1 states/p' "$directory/log"
	echo "ok $number $name $expected"
}

checks=("${QUICK[@]}")
if [[ ${1-} == --large ]]; then
	checks=("${LARGE[@]}")
	shift
fi
mapfile -t checks < <(printf '%s\n' "${checks[@]}" | grep -F -- "${1-}")
if ((!${#checks[@]})); then
	echo "usage: run.sh [--large] [PATTERN]; no check matches '${1-}'" >&2
	exit 2
fi

echo 'TAP version 13'
echo "1..${#checks[@]}"
status=0
for i in "${!checks[@]}"; do
	read -ra words <<<"${checks[i]}"
	check $((i + 1)) "${words[@]}" || status=1
done
exit $status
