# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For scripts that have sourced support/tap.sh.

# usage: plant ARGUMENT...
#
# Starts `planted`, and once it is ready, sets the variables that it has printed. It is killed when
# the case ends. Its output is in the file $answer. The array $under can name a command to run it,
# and $workload another program that speaks as it does.
plant() {
	answer=$(mktemp)
	# shellcheck disable=SC2154 # it is optional
	"${under[@]}" "${BUILD:-build}/selftests/${workload:-planted}" "$@" >"$answer" &
	planted_pids+=($!)
	planted_files+=("$answer")
	trap unplant EXIT
	eventually ready_or_gone $!
	grep -q '^ready=' "$answer"
	# shellcheck source=/dev/null
	. "$answer"
}

ready_or_gone() {
	grep -q '^ready=' "$answer" || ! kill -0 "$1" 2>/dev/null
}

unplant() {
	kill -KILL "${planted_pids[@]}" || true
	wait "${planted_pids[@]}" || true
	rm -f "${planted_files[@]}"
	planted_pids=()
} 2>/dev/null
