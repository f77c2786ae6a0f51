#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The long runs of `make test-debug`, as TAP. They need the debug kernel's guest.
set -uo pipefail

readonly FUZZ=$BUILD/selftests/fuzz
readonly ROUNDS=${FUZZ_ROUNDS:-30}
number=0

check() {
	local verdict=ok

	"${@:2}" 2>&1 | sed 's/^/# /' || verdict='not ok'
	echo "$verdict $((++number)) $1"
}

# The fuzzer marks the threads that are to fail, and only while they are in an ioctl.
fuzz_with_faults() {
	local kind status=0

	echo N >/sys/kernel/debug/failslab/ignore-gfp-wait || return
	for kind in /sys/kernel/debug/{failslab,fail_usercopy}; do
		echo 0 >"$kind/verbose" && echo Y >"$kind/task-filter" && echo -1 >"$kind/times" &&
			echo 10 >"$kind/probability" || return
	done
	FUZZ_FAULTS=1 FUZZ_SEED=$RANDOM FUZZ_ROUNDS=$ROUNDS "$FUZZ" || status=$?
	for kind in /sys/kernel/debug/{failslab,fail_usercopy}; do
		echo 0 >"$kind/probability"
	done
	return "$status"
}

# Processes exit all the while, so that the probes come and go under them.
reload() {
	local cycle churn status=0

	while /run/guest/bin/true; do :; done &
	churn=$!
	for ((cycle = 1; cycle <= 100 && status == 0; cycle++)); do
		rmmod marklock && insmod "$MARKLOCK_KO" || status=$?
		if ((status == 0 && cycle % 25 == 0)); then
			FUZZ_SEED=$cycle FUZZ_ROUNDS=1 "$FUZZ" || status=$?
		fi
	done
	kill "$churn"
	return "$status"
}

echo 1..3
check long_fuzz env FUZZ_SEED=$RANDOM FUZZ_ROUNDS="$ROUNDS" "$FUZZ"
check fuzz_with_faults fuzz_with_faults
check 100_reloads reload
