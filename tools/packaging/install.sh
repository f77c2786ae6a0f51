#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Tests `make install` as a user meets it: programs are built with nothing but pkg-config's flags.
set -uo pipefail

cd "$(dirname "$0")/../.." || exit
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

prefix=$tmp/prefix
export PKG_CONFIG_PATH=$prefix/lib/pkgconfig
unset CFLAGS CXXFLAGS LDFLAGS DESTDIR

cat >"$tmp/user.c" <<'EOF'
#include <marklock.h>

static marklock_t lock;

int main(void)
{
	return marklock_enter(&lock) || marklock_notify(&lock) || marklock_exit(&lock);
}
EOF

run_make() {
	make -s -j"$(nproc)" BUILD="$tmp/build" "$@"
}

# usage: build_and_run PKG-CONFIG-OPTIONS COMPILER...
build_and_run() {
	local flags

	# shellcheck disable=SC2086 # both are lists of words
	flags=$(pkg-config $1 marklock) &&
		"${@:2}" -Wall -Wextra -Werror -o "$tmp/user" "$tmp/user.c" $flags &&
		LD_LIBRARY_PATH=$prefix/lib "$tmp/user"
}

installs_under_prefix() {
	run_make install PREFIX="$prefix"
}

c11_links_to_the_soname() {
	build_and_run '--cflags --libs' cc -std=c11 &&
		[[ $(readelf -d "$tmp/user") == *'[libmarklock.so.0]'* ]]
}

cxx17_links() {
	build_and_run '--cflags --libs' c++ -std=c++17 -x c++
}

links_statically() {
	build_and_run '--static --cflags --libs' cc -static
}

exports_only_its_own_names() {
	local names

	names=$(nm -D --defined-only --format=just-symbols "$prefix/lib/libmarklock.so") &&
		! grep -viE '^_*marklock_' <<<"$names"
}

destdir_stays_out_of_the_files() {
	run_make install DESTDIR="$tmp/stage" PREFIX=/opt/marklock &&
		grep -qx prefix=/opt/marklock "$tmp/stage/opt/marklock/lib/pkgconfig/marklock.pc" &&
		[[ -f $tmp/stage/opt/marklock/lib/libmarklock.so ]]
}

uninstall_leaves_no_file() {
	run_make uninstall PREFIX="$prefix" && ! find "$prefix" ! -type d | grep .
}

cases=(installs_under_prefix c11_links_to_the_soname cxx17_links links_statically
	exports_only_its_own_names destdir_stays_out_of_the_files uninstall_leaves_no_file)

echo "1..${#cases[@]}"
for i in "${!cases[@]}"; do
	if "${cases[i]}" 2>&1 | sed 's/^/# /'; then
		echo "ok $((i + 1)) ${cases[i]}"
	else
		echo "not ok $((i + 1)) ${cases[i]}"
	fi
done
