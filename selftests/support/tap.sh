# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# For tests that are scripts. A case is a function, which passes by returning 0.

# usage: tap_run CASE...
#
# Runs each case in a subshell that stops at its first failing command, and names that command.
tap_run() {
	local name number=0

	set +e
	echo "1..$#"
	for name; do
		(
			set -eE -o pipefail
			trap 'echo "${BASH_SOURCE[0]}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
			"$name"
		) 2>&1 | sed '/^# /!s/^/# /'
		if ((PIPESTATUS[0] == 0)); then
			echo "ok $((++number)) $name"
		else
			echo "not ok $((++number)) $name"
		fi
	done
}

# usage: eventually COMMAND...
#
# Waits until the command succeeds. The limit only ends a test that has failed.
eventually() {
	local deadline=$((SECONDS + 120))

	until "$@"; do
		((SECONDS < deadline)) || return 1
		sleep 0.05
	done
}

# Excuses a case in which a thread dies or stops inside the library, as in support.h. tap_run adds
# the "# " before the line.
expect_rescues() {
	echo 'rescues expected'
}
