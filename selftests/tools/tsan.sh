#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# A program built with ThreadSanitizer, and linked to the ordinary library, sees marklock as a lock:
# it gets no report for what a lock orders, and still gets one for a real race.
set -euo pipefail

readonly BUILDS=(inline no-inline)
readonly SAFE=(enter contend try synchronized wait condition class class_lock region region_wait
	short_threads region_short_threads end_holding region_end_holding)
readonly RACY=(no_lock two_locks region_two_locks)
readonly REPORTED=66

number=0
failed=0

# Runs scenario $2 in build $1. gcc 12's runtime cannot cope with every layout that ASLR picks.
run() {
	TSAN_OPTIONS="exitcode=$REPORTED halt_on_error=1 atexit_sleep_ms=0" \
		timeout 60 setarch -R "${BUILD:-build}/selftests/tsan-$1" "$2" 2>&1
}

is_quiet() {
	output=$(run "$@") && [[ -z $output ]]
}

# The race must be the program's, and not one in the library.
is_reported() {
	local status=0

	output=$(run "$@") || status=$?
	((status == REPORTED)) &&
		grep -q '^SUMMARY: ThreadSanitizer: data race .* in add_' <<<"$output"
}

check() {
	if "$@"; then
		echo "ok $((++number)) $2 $3 $1"
	else
		echo "# ${output//$'\n'/$'\n'# }"
		echo "not ok $((++number)) $2 $3 $1"
		failed=1
	fi
}

cd "$(dirname "$0")/../.."
echo 'TAP version 13'
echo "1..$((${#BUILDS[@]} * (${#SAFE[@]} + ${#RACY[@]})))"
for build in "${BUILDS[@]}"; do
	for scenario in "${SAFE[@]}"; do
		check is_quiet "$build" "$scenario"
	done
	for scenario in "${RACY[@]}"; do
		check is_reported "$build" "$scenario"
	done
done
((!failed))
