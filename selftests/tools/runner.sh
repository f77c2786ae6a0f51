#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# selftests/run itself: what it counts as a failure, and which tests a name picks.
# shellcheck disable=SC2016 # the tests under test expand their own variables
cd "$(dirname "$0")/../.." || exit
. selftests/support/tap.sh

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# usage: judged TOTALS SCRIPT
judged() {
	printf '#!/bin/sh\n%s\n' "$2" >"$tmp/test"
	chmod +x "$tmp/test"
	TEST_PATHS=$tmp/test selftests/run host >"$tmp/out" || [[ $1 != *' 0 failed' ]]
	[[ $(tail -n 1 "$tmp/out") == "$1" ]]
}

only_a_met_plan_passes() {
	judged '2 passed, 0 failed' 'echo 1..2; echo ok 1; echo ok 2'
	judged '1 passed, 1 failed' 'echo 1..2; echo ok 1'
	judged '1 passed, 1 failed' 'echo ok 1'
	judged '1 passed, 1 failed' 'echo 1..1; echo ok 1; exit 1'
	judged '0 passed, 1 failed' 'echo 1..1; echo "ok 1 # SKIP"'
}

a_rescue_fails_its_own_case() {
	local rescue='echo "# marklock: rescue: test" >>"$MARKLOCK_RESCUE_LOG"'
	local excuse='echo "# rescues expected"'

	judged '1 passed, 1 failed' "echo 1..2; $rescue; echo ok 1; echo ok 2"
	grep -q '^FAIL .*: a timer rescued a wake-up$' "$tmp/out"
	judged '1 passed, 1 failed' "echo 1..1; echo ok 1; $rescue"
	judged '1 passed, 0 failed' "echo 1..1; $excuse; $rescue; echo ok 1"
	judged '1 passed, 1 failed' "echo 1..2; $excuse; echo ok 1; $rescue; echo ok 2"
}

# usage: picks TESTS NAME...
picks() {
	[[ $(TEST_PATHS='' TESTS=$1 "$tmp/selftests/run" host | awk '$1 == "ok" { print $3 }' |
		xargs) == "${*:2}" ]]
}

names_folders_and_patterns_pick_tests() {
	local test

	mkdir -p "$tmp"/selftests/{one,two/guest}
	cp selftests/run "$tmp/selftests"
	echo host | tee "$tmp"/selftests/{one,two}/runs-on >/dev/null
	echo guest >"$tmp/selftests/two/guest/runs-on"
	touch "$tmp"/selftests/two/helper.{c,sh}
	for test in "$tmp"/selftests/{one/{a,b},two/{a,run,guest/a}}.sh; do
		printf '#!/bin/sh\necho 1..1; echo ok 1\n' >"$test"
		chmod +x "$test"
	done

	picks '' one/a one/b two/a two
	picks a one/a two/a
	picks 'one/b two/a' one/b two/a
	picks two two/a two
	picks 'o*/?' one/a one/b
}

tap_run only_a_met_plan_passes a_rescue_fails_its_own_case names_folders_and_patterns_pick_tests
