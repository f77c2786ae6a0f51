#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The lint of layers, on a small tree that each case spoils in one way.
cd "$(dirname "$0")/../.." || exit
. selftests/support/tap.sh

readonly LAYERS=$PWD/tools/build/layers
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

make_tree() {
	cd "$(mktemp -d -p "$tmp")" || return
	mkdir -p src/low src/high
	printf 'src order low high\nsrc acyclic\n' >rules
	echo 'int low(void);' >src/low/low.h
	echo 'int high(void);' >src/high/high.h
	echo 'int low(void) { return 1; }' >src/low/low.c
	printf '#include "low/low.h"\nint high(void) { return low(); }\n' >src/high/high.c
}

# usage: lint_gives STATUS [OUTPUT]
lint_gives() {
	local source status=0

	for source in src/*/*.c; do
		mkdir -p "obj/${source%/*}"
		cc -iquote src -c -o "obj/${source%.c}.o" "$source"
	done
	"$LAYERS" rules src obj/src/*/*.o >out 2>&1 || status=$?
	cat out
	((status == $1))
	[[ $(sort out) == "$(sort <<<"${2-}")" ]]
}

uses_that_go_down_pass() {
	make_tree
	lint_gives 0
}

an_include_that_goes_up_fails() {
	make_tree
	echo '#include "high/high.h"' >src/low/other.c
	echo '#include "../high/high.h"' >src/low/other.h
	lint_gives 1 'src/low/other.c: includes src/high/high.h, which is above it
src/low/other.h: includes src/high/high.h, which is above it'
}

a_call_that_goes_up_fails_without_an_include() {
	make_tree
	echo 'int high(void); int other(void) { return high(); }' >src/low/other.c
	lint_gives 1 'src/low/other.c: uses high of src/high/high.c, which is above it'
}

a_variable_above_fails() {
	make_tree
	echo 'int count;' >>src/high/high.c
	echo 'extern int count; int other(void) { return count; }' >src/low/other.c
	lint_gives 1 'src/low/other.c: uses count of src/high/high.c, which is above it'
}

a_replacement_for_the_c_library_is_no_use() {
	make_tree
	echo 'int getpid(void) { return 1; }' >>src/high/high.c
	echo 'int getpid(void); int other(void) { return getpid(); }' >src/low/other.c
	lint_gives 0
}

a_circle_within_a_folder_fails() {
	make_tree
	echo 'int b(void); int a(void) { return b(); }' >src/low/a.c
	echo 'int c(void); int b(void) { return c(); }' >src/low/b.c
	echo 'int a(void); int c(void) { return a(); }' >src/low/c.c
	lint_gives 1 "src: these files use each other in a circle:
$(printf '\tsrc/low/%s.c\n' a b c)"
}

a_folder_without_a_place_fails() {
	make_tree
	mkdir src/new
	echo '#include "low/low.h"' >src/new/new.c
	lint_gives 1 'src/new/new.c: its folder has no place in the order'
}

tap_run uses_that_go_down_pass an_include_that_goes_up_fails \
	a_call_that_goes_up_fails_without_an_include a_variable_above_fails \
	a_replacement_for_the_c_library_is_no_use a_circle_within_a_folder_fails \
	a_folder_without_a_place_fails
