# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# What the tracing tests share. They run in a guest.

. selftests/support/tap.sh
. selftests/tools/workloads/planted.sh

[[ -f ${MARKLOCK_KO-} ]] || {
	echo "Bail out! this loads BPF programs and unloads the module, so it runs only in a guest"
	exit 1
}

build=$(realpath "${BUILD:-build}")
traced=$build/selftests/traced
scratch=$(mktemp -d /dev/shm/trace.XXXXXX)
trap 'rm -rf "$scratch"' EXIT

# usage: run_traced NAME ARGUMENT...
#
# Runs the workload, and keeps its answer for `recall NAME`.
run_traced() {
	"$traced" "${@:2}" >"$scratch/$1.answer"
}

# usage: run_death NAME [OPTION]
#
# Runs planted's death, and keeps its answer.
run_death() {
	"$build/selftests/planted" "${@:2}" death "$(mktemp -u -p "$scratch")" >"$scratch/$1.answer"
}

recall() {
	# shellcheck source=/dev/null
	. "$scratch/$1.answer"
}

# usage: shows FILE PATTERN [COUNT]
#
# Succeeds if a line of the file matches, or exactly COUNT do. Otherwise it prints the file.
shows() {
	local count

	count=$(grep -acE -- "$2" "$1") || true
	((${3:-count} == count && (count || $# > 2))) && return
	echo "$count lines match: $2"
	head -n 200 "$1" | cat -v
	return 1
}

# usage: without_module COMMAND...
without_module() {
	eventually rmmod marklock
	trap 'insmod "$MARKLOCK_KO"' EXIT
	MARKLOCK_BACKEND=futex "$@"
}

# usage: await_line FILE PATTERN PID
#
# Waits until a tracer has printed that it is ready, or has failed.
await_line() {
	eventually has_line_or_is_gone "$@"
	shows "$1" "$2"
}

has_line_or_is_gone() {
	grep -qsE -- "$2" "$1" || [[ ! -d /proc/$3 ]]
}

# usage: end_bpftrace PID...
#
# bpftrace 0.17 acts on SIGINT only once a signal cuts its epoll_wait() short, and dies of a second
# SIGINT. A stop and a continue cut that call short, and do no harm.
end_bpftrace() {
	local pid

	kill -INT "$@"
	for pid; do
		eventually is_gone_or_nudge "$pid"
		wait "$pid"
	done
}

is_gone_or_nudge() {
	kill -STOP "$1" 2>/dev/null || return 0
	kill -CONT "$1" 2>/dev/null
	sleep 0.5
	false
}
