# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tests of the preload share.
. selftests/support/tap.sh

BUILD=$(realpath "${BUILD:-build}")
readonly PROGRAMS=$BUILD/selftests/preload
# shellcheck disable=SC2034 # for the scripts that source this
readonly LIBS=$PROGRAMS-libs
PATH=$BUILD:$PATH

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# usage: exits STATUS COMMAND...
exits() {
	local status=0

	"${@:2}" >"$tmp/out" 2>"$tmp/err" || status=$?
	((status != $1)) || return 0
	cat "$tmp/err"
	return 1
}

# usage: behaves [COMMAND...]
#
# Runs each program of POSIX behaviour through the command, and shows what one that fails said.
behaves() {
	local part

	for part in mutex cond process rwlock; do
		"$@" "$PROGRAMS-$part" >"$tmp/out" 2>&1 &&
			! grep -q '# SKIP' "$tmp/out" && continue
		grep -vE '^ok|^# +(RUN|OK) ' "$tmp/out"
		return 1
	done
}

# Its output is the same with and without the preload, and not empty.
same() {
	"$@" >"$tmp/plain"
	"$@" marklock run -- >"$tmp/preloaded"
	[[ -s $tmp/plain ]]
	diff "$tmp/plain" "$tmp/preloaded"
}

sqlite_result() {
	"$@" "$PROGRAMS-sqlite"
}

sqlite_agrees() {
	same sqlite_result
	grep -qx 'n=748500' "$tmp/preloaded"
}

behaves_when_preloaded() {
	CHECK_PAST=1 behaves marklock run --
}

# usage: probes STEP...
#
# probe.c takes the steps on marklock. WITHIN is a command to run it in, inside `marklock run`.
probes() {
	# shellcheck disable=SC2086 # a list of words
	timeout 300 marklock run -- ${WITHIN-} "$PROGRAMS-probe" on_marklock "$@"
}

behaves_unattached() {
	probes some_thread_is_unattached
	behaves marklock run --
}

survives_seccomp_filters() {
	local filter

	for filter in refuse_unusual kill_for_unusual kill_for_all_else; do
		"$PROGRAMS-probe" $filter play block realtime_wait
		probes $filter play block realtime_wait
		probes play $filter block play realtime_wait
		timeout 60 marklock run --report -- "$PROGRAMS-probe" $filter block contend_widely \
			2>"$tmp/err"
		grep -q 'most contended mutexes, 10 of 100[01]' "$tmp/err"
	done
	MARKLOCK_BACKEND=module LD_PRELOAD=$BUILD/libmarklock-preload.so \
		"$PROGRAMS-probe" on_marklock kill_for_all_else play block
	probes refuse_unusual exec on_marklock play block
	probes kill_for_unusual exec on_marklock play block
}

survives_the_reuse_of_its_descriptors() {
	probes play reuse_descriptors block play
}

leaves_closed_standard_descriptors_closed() {
	local report

	for report in '' --report; do
		timeout 60 marklock run $report -- "$PROGRAMS-probe" on_marklock play block \
			standard_descriptors_are_closed <&- >&- 2>&-
	done
}

outlives_the_main_thread() {
	probes end_main play block fork_while_allocating
}
