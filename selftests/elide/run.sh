#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The compiler pass, as installed: every check with one clang, and the main ones with each other.
# LLVM chooses that one. SEED and PROGRAMS choose other random programs, and more.
set -euo pipefail

cd "$(dirname "$0")/../.."
. selftests/support/tap.sh

readonly CASES=selftests/elide
readonly PROGRAMS_WITH_CASES=(private.c nested.c merged.c between.c unknown.c guards.cc)
readonly LLVM=${LLVM:-14}
clang=clang-$LLVM
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

make -s elide-all >&2
make -s BUILD="${BUILD:-build}" PREFIX="$tmp/prefix" LDCONFIG=: install-lib install-elide >&2
export PKG_CONFIG_PATH=$tmp/prefix/lib/pkgconfig LD_LIBRARY_PATH=$tmp/prefix/lib
read -ra with_pass < <(pkg-config --cflags marklock-elide)
read -ra without_pass < <(pkg-config --cflags marklock)
read -ra libs < <(pkg-config --libs marklock-elide)

compile() {
	[[ $* != *guards.cc* ]] || set -- -std=c++17 "$@"
	"$clang" -O2 -D_GNU_SOURCE "$@"
}

with() {
	compile "${with_pass[@]}" "$@"
}

without() {
	compile "${without_pass[@]}" "$@"
}

without -c -o "$tmp/support.o" selftests/support/support.c
without -c -o "$tmp/outside.o" $CASES/outside.c

# usage: run with|without ARGUMENT...
run() {
	"$@" -o "$tmp/program" "$tmp"/{outside,support}.o "${libs[@]}" -lstdc++ \
		-Wl,--wrap={marklock_enter,__udivti3,__floatuntidf,__powidf2} &&
		timeout 120 "$tmp/program"
}

# usage: all_cases_pass with|without OPTION...
all_cases_pass() {
	local file

	for file in "${PROGRAMS_WITH_CASES[@]}"; do
		run "$@" "$CASES/$file" >/dev/null
	done
}

# usage: enters FILE COUNTS
enters() {
	diff <(echo "$2") <(run with -DMARKLOCK_NO_INLINE "$CASES/$1" | xargs)
}

# usage: instructions with|without OPTION...
instructions() {
	"$@" -S -o - $CASES/model.c | grep -P '^\t[a-z]' |
		sed -E 's/\s*#.*//; s/\.unlocked//; s/\.LBB[0-9]+_/.LBB/'
}

the_model_compiles_as_with_no_lock() {
	local options

	instructions without | grep -c cmpxchg >/dev/null
	for options in -O1 -O2 -O3 -Os -g -DMARKLOCK_NO_INLINE; do
		instructions with $options >"$tmp/elided"
		instructions without $options -DNO_LOCK | diff - "$tmp/elided"
	done
}

the_cases_pass_without_the_pass() {
	all_cases_pass without
}

the_cases_pass_at_every_level() {
	local level

	for level in -O0 -O1 -O2 -O3 -Os; do
		all_cases_pass with -g $level
	done
}

the_cases_pass_with_lto() {
	all_cases_pass with -flto
	all_cases_pass with -flto=thin
}

the_cases_pass_when_fortified() {
	run with -D_FORTIFY_SOURCE=2 -Rpass=marklock -Xclang -verify=done $CASES/private.c >/dev/null
}

the_cases_pass_without_builtins() {
	run with -fno-builtin $CASES/private.c >/dev/null
}

the_pass_may_be_named_twice() {
	all_cases_pass with "${with_pass[@]}"
}

remarks_say_what_was_done_and_no_more() {
	local file

	for file in "${PROGRAMS_WITH_CASES[@]}"; do
		with -Rpass=marklock -Xclang -verify=done -S -o /dev/null "$CASES/$file"
	done
}

remarks_say_why_not() {
	local file

	for file in private.c nested.c merged.c between.c unknown.c; do
		with -Rpass-missed=marklock -Xclang -verify=missed \
			-Xclang -verify-ignore-unexpected=remark -S -o /dev/null "$CASES/$file"
	done
}

private_locks_are_never_entered() {
	enters private.c 0
}

nested_holds_are_entered_once() {
	enters nested.c 5
}

merged_holds_are_entered_once_a_turn() {
	enters merged.c '1 1 1 10 11 2 10'
	enters guards.cc 2
}

what_is_left_stays_inline() {
	with -c -o "$tmp/left.o" $CASES/merged.c
	[[ $(objdump -d --disassemble=in_a_row "$tmp/left.o") == *cmpxchg* ]]
	[[ ! $(nm "$tmp/left.o") =~ marklock(\.|_(enter|exit|may_keep|fast)) ]]
}

random_programs_behave_the_same() {
	local options kind
	local build=(-w -I "$CASES" "$tmp/random.c" "$tmp/drive.o" '-Wl,--wrap=marklock_scope_abort')

	run without $CASES/generate.c >"$tmp/random.c"
	without -c -o "$tmp/drive.o" $CASES/drive.c
	run without -O0 -DMARKLOCK_NO_INLINE "${build[@]}" >"$tmp/expected"
	for options in -g -DMARKLOCK_NO_INLINE; do
		run with $options -Rpass=marklock "${build[@]}" 2>"$tmp/remarks" |
			diff "$tmp/expected" -
		for kind in 'lock elided' 'nested enter elided' 'holds merged:' 'merged in a loop'; do
			grep -q "$kind" "$tmp/remarks"
		done
	done
}

# usage: main_checks_pass VERSION
main_checks_pass() {
	clang=clang-$1
	the_model_compiles_as_with_no_lock
	all_cases_pass with -g
	remarks_say_what_was_done_and_no_more
	remarks_say_why_not
	private_locks_are_never_entered
	nested_holds_are_entered_once
	merged_holds_are_entered_once_a_turn
	what_is_left_stays_inline
	PROGRAMS=${PROGRAMS:-20} random_programs_behave_the_same
}

a_compiler_with_no_plugin_is_told_so() {
	local status=0

	rm "$tmp/prefix/lib/marklock"/elide-for-*[-.]"$LLVM".*
	with -c -o /dev/null $CASES/model.c 2>"$tmp/errors" || status=$?
	((status == 1))
	grep -q 'no plugin fits this compiler' "$tmp/errors"
	[[ $(<"$tmp/errors") != *'submit a bug report'* ]]
}

uninstall_removes_it() {
	make -s PREFIX="$tmp/prefix" uninstall-elide
	[[ -z $(find "$tmp/prefix" -name '*elide*') ]]
}

installs_without_llvm() {
	[[ $(make -n BUILD="${BUILD:-build}" all install) == *elide.so* ]]
	[[ $(make -nB BUILD="${BUILD:-build}" LLVM_CONFIG=false all install) != *elide.so* ]]
}

other_versions=()
for version in $(make -s elide-versions); do
	[[ $version != "$LLVM" ]] || continue
	eval "the_main_checks_pass_with_clang_$version() { main_checks_pass $version; }"
	other_versions+=("the_main_checks_pass_with_clang_$version")
done

tap_run the_model_compiles_as_with_no_lock the_cases_pass_without_the_pass \
	the_cases_pass_at_every_level the_cases_pass_with_lto the_cases_pass_when_fortified \
	the_cases_pass_without_builtins the_pass_may_be_named_twice \
	remarks_say_what_was_done_and_no_more \
	remarks_say_why_not private_locks_are_never_entered nested_holds_are_entered_once \
	merged_holds_are_entered_once_a_turn what_is_left_stays_inline \
	random_programs_behave_the_same "${other_versions[@]}" \
	a_compiler_with_no_plugin_is_told_so uninstall_removes_it installs_without_llvm
