#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# marklock run: POSIX behaviour beside plain glibc, real programs, the command and its report.
# shellcheck disable=SC2016 # the inner shells expand them
cd "$(dirname "$0")/../.." || exit
. selftests/preload/common.sh

behaves_on_plain_glibc() {
	behaves
}

behaves_with_no_bias_and_no_spinning() {
	MARKLOCK_BIAS=off MARKLOCK_SPIN=off behaves marklock run --
}

behaves_when_classes_change_at_once() {
	MARKLOCK_REBIAS_THRESHOLD=1 MARKLOCK_DECAY=0 behaves marklock run --
}

behaves_with_no_slots() {
	LD_PRELOAD=$LIBS/libno-memory.so behaves_unattached
}

behaves_with_slots_for_only_some_threads() {
	MAIN_HAS_MEMORY=1 LD_PRELOAD=$LIBS/libno-memory.so behaves_unattached
}

a_bad_back_end_never_runs_unlocked() {
	MARKLOCK_BACKEND=nonsense exits 125 marklock run -- true
	grep -q 'MARKLOCK_BACKEND is "nonsense"' "$tmp/err"
	exits 0 marklock run -- env MARKLOCK_BACKEND=nonsense "$PROGRAMS-process" -t exclusion
	grep -q 'MARKLOCK_BACKEND is "nonsense"' "$tmp/err"
}

thousands_of_sleepers_leave_the_cpus_idle() {
	marklock run -- "$PROGRAMS-planted" crowd
}

idle_waiters_never_wake() {
	marklock run -- "$PROGRAMS-sleepers" -t idle_waiters_never_wake
}

another_processs_signal_hides_no_waiter() {
	timeout 60 marklock run -- "$PROGRAMS-planted" stray-signal
}

memcached_client() {
	local i

	exec 3<>"/dev/tcp/127.0.0.1/$1"
	for ((i = 0; i < 1000; i++)); do
		printf 'incr total 1 noreply\r\nset k%d 0 0 4 noreply\r\n%04d\r\nget k%d\r\n' $i $i $i
	done >&3
	printf 'quit\r\n' >&3
	cksum <&3
}

memcached_ask() {
	exec 3<>"/dev/tcp/127.0.0.1/$1"
	printf '%b\r\nquit\r\n' "$2" >&3
	cat <&3
}

memcached_result() {
	local server port clients=()

	rm -f "$tmp/port"
	MEMCACHED_PORT_FILENAME=$tmp/port "$@" timeout 120 memcached -l 127.0.0.1 -p -1 -t 4 \
		-u "$(id -un)" &
	server=$!
	eventually test -s "$tmp/port"
	port=$(sed -n 's/^TCP INET: //p' "$tmp/port")

	memcached_ask "$port" 'set total 0 0 1\r\n0'
	for _ in {1..8}; do
		memcached_client "$port" &
		clients+=($!)
	done
	wait "${clients[@]}"
	memcached_ask "$port" 'get total'
	kill "$server"
	wait "$server"
}

memcached_agrees() {
	same memcached_result
	grep -q '^8000' "$tmp/preloaded"
}

sysbench_result() {
	"$@" sysbench mutex --threads=8 --mutex-num=4 --mutex-locks=20000 --mutex-loops=10 run |
		grep 'total number of events'
	"$@" sysbench threads --threads=8 --thread-yields=20 --events=200 --time=0 run |
		grep 'total number of events'
}

sysbench_agrees() {
	same sysbench_result
}

# The mutex stressor ends by the clock. Given a count, its first thread can finish before
# pthread_create() has returned, and it then fails with "could not create any pthreads".
stress_ng_result() {
	local options

	for options in '--mutex 1 --timeout 2' '--pthread 1 --pthread-max 32 --pthread-ops 300
		--malloc 1 --malloc-pthreads 2 --malloc-ops 2000 --timeout 60'; do
		# shellcheck disable=SC2086 # a list of words
		"$@" stress-ng --temp-path "$tmp" --verify $options >"$tmp/out" 2>&1 ||
			{ cat "$tmp/out" >&2 && return 1; }
		grep -oE '\<(un)?successful run|fail.*|error.*' "$tmp/out"
	done
}

stress_ng_agrees() {
	same stress_ng_result
	[[ $(uniq "$tmp/preloaded") == 'successful run' ]]
}

xz_result() {
	seq 200000 | "$@" xz -1 -T4 --block-size=16KiB | "$@" xz -d -T4 | cksum
}

xz_agrees() {
	same xz_result
}

status_and_arguments_pass_through() {
	local report

	for report in '' --report; do
		exits 42 marklock run $report -- sh -c 'printf "<%s>" "$@"; exit 42' sh '' 'a b' --help
		[[ $(<"$tmp/out") == '<><a b><--help>' ]]
		exits 0 marklock run $report cat -n <<<text
		grep -q '1.text' "$tmp/out"
		exits 127 marklock run $report -- no-such-program
		grep -q 'cannot run no-such-program' "$tmp/err"
		exits 126 marklock run $report -- /dev/null
	done
	exits 2 marklock run
	exits 2 marklock run --top 0 true
}

signals_pass_through() {
	local report

	for report in '' --report; do
		rm -f "$tmp/ready"
		marklock run $report -- sh -c 'trap "exit 7" USR1; : >"$0"; while :; do sleep 0.05; done' \
			"$tmp/ready" &
		eventually test -e "$tmp/ready"
		kill -USR1 $!
		exits 7 wait $!

		# xargs tells a death by signal from an exit with any status.
		exits 125 xargs marklock run $report -- sh -c 'kill -TERM $$' </dev/null
		exits 0 env --ignore-signal=CHLD --block-signal=HUP marklock run $report -- \
			grep '^Sig[BI]' /proc/self/status
		env --ignore-signal=CHLD --block-signal=HUP grep '^Sig[BI]' /proc/self/status |
			diff - "$tmp/out"
	done
}

other_preloads_stay() {
	LD_PRELOAD=libm.so.6 exits 0 marklock run marklock run printenv LD_PRELOAD
	[[ $(<"$tmp/out") == "libm.so.6:$BUILD/libmarklock-preload.so" ]]
}

a_static_program_gets_a_remark() {
	"${CC:-cc}" -static -o "$tmp/static" -x c - <<<'int main(void) { return 3; }'
	PATH=$PATH:$tmp exits 3 marklock run --report static
	grep -q 'static is linked statically' "$tmp/err"
	grep -q 'no process ran on the preload' "$tmp/err"
}

# The program has closed its stderr and dies of a signal, under a shell.
the_report_names_the_mutex_and_its_site() {
	exits 143 marklock run --report -- sh -c '"$0" contend; exit' "$PROGRAMS-planted"
	grep -q 'most contended mutexes, 1 of 1' "$tmp/err"
	grep -qE '^mutex 0x[0-9a-f]+ \(orders\) of preload-planted\[[0-9]+\]: 3 contended' "$tmp/err"
	grep -qE "place_order.* at .*planted.cc:$(grep -n 'guard(orders)' selftests/preload/planted.cc |
		cut -d: -f1)\$" "$tmp/err"

	exits 0 marklock run --report -- true
	[[ $(<"$tmp/err") == 'marklock run: no mutex was contended' ]]
}

both_threads_sleep() {
	[[ $(cut -d' ' -f3 /proc/"$(pgrep -P "$1")"/task/*/stat 2>/dev/null | xargs) == 'S S' ]]
}

# usage: report_on_deadlock MODE
report_on_deadlock() {
	: >"$tmp/ready"
	marklock run --report -- "$PROGRAMS-planted" "$1" >"$tmp/ready" 2>"$tmp/report" &
	eventually grep -q deadlocked "$tmp/ready"
	eventually both_threads_sleep $!
	kill $!
	exits 143 wait $!
}

the_report_shows_who_never_got_through() {
	report_on_deadlock deadlock
	(($(grep -cE '^mutex .*\((orders|quiet)\).* 1 still blocked' "$tmp/report") == 2))
}

the_report_names_the_last_holders() {
	local main other

	report_on_deadlock deadlock-later
	read -r _ other <"$tmp/ready"
	main=$(grep -m1 -oP '\[\K\d+(?=\]: )' "$tmp/report")
	[[ $(grep -A1 '^mutex .*(orders)' "$tmp/report") == *"by thread $other, "*' on mutex '*'(quiet)' ]]
	[[ $(grep -A1 '^mutex .*(quiet)' "$tmp/report") == *"by thread $main, "*' on mutex '*'(orders)' ]]
}

the_report_counts_a_blocked_reader() {
	exits 0 marklock run --report -- "$PROGRAMS-planted" share
	grep -q '^mutex .*(prices).*: 1 contended' "$tmp/err"
	grep -q 'read_price' "$tmp/err"
}

tap_run behaves_on_plain_glibc behaves_when_preloaded behaves_with_no_bias_and_no_spinning \
	behaves_when_classes_change_at_once behaves_with_no_slots \
	behaves_with_slots_for_only_some_threads \
	a_bad_back_end_never_runs_unlocked thousands_of_sleepers_leave_the_cpus_idle \
	idle_waiters_never_wake \
	another_processs_signal_hides_no_waiter sqlite_agrees memcached_agrees sysbench_agrees \
	stress_ng_agrees xz_agrees status_and_arguments_pass_through signals_pass_through \
	other_preloads_stay a_static_program_gets_a_remark the_report_names_the_mutex_and_its_site \
	the_report_shows_who_never_got_through the_report_names_the_last_holders \
	the_report_counts_a_blocked_reader
