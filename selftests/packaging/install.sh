#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Tests `make install` as a user meets it: programs are built with nothing but pkg-config's flags.
set -u
cd "$(dirname "$0")/../.." || exit
# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh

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

cat >"$tmp/user.cc" <<'EOF'
#include <marklock.hpp>
#include <mutex>

int main()
{
	marklock_mutex mutex;
	std::scoped_lock held(mutex);

	mutex.notify_all();
}
EOF

run_make() {
	make -s -j"$(nproc)" BUILD="$tmp/build" CC=clang CFLAGS='-O1 -frecord-gcc-switches' \
		LDCONFIG=: "$@"
}

# usage: build_and_run PKG-CONFIG-OPTIONS COMPILER ARGUMENT...
build_and_run() {
	local flags

	# shellcheck disable=SC2086 # a list of words
	read -ra flags <<<"$(pkg-config $1 marklock)"
	"${@:2}" -Wall -Wextra -Werror -o "$tmp/user" "${flags[@]}"
	LD_LIBRARY_PATH=$prefix/lib "$tmp/user"
}

files_in() {
	find "$1" ! -type d -printf '%f\n' | sort
}

installs_under_prefix() {
	run_make install PREFIX="$prefix"
}

cc_and_cflags_apply() {
	local file

	for file in "$prefix"/{lib/libmarklock{,-preload}.so,bin/marklock}; do
		[[ $(readelf -p .GCC.command.line "$file") == *clang*' -O1 '* ]]
	done
}

c11_links_to_the_soname() {
	build_and_run '--cflags --libs' cc -std=c11 "$tmp/user.c"
	[[ $(readelf -dV "$tmp/user") == *'[libmarklock.so.1]'*MARKLOCK_0.2* ]]
}

cxx17_links() {
	build_and_run '--cflags --libs' c++ -std=c++17 "$tmp/user.cc"
}

links_statically() {
	build_and_run '--static --cflags --libs' cc -static "$tmp/user.c"
}

the_command_preloads_the_installed_library() {
	[[ $("$prefix/bin/marklock" run -- cat /proc/self/maps) == \
		*"$prefix/lib/libmarklock-preload.so"* ]]
}

calls_that_share_a_page_are_links() {
	[[ $(readlink "$prefix/share/man/man3/marklock_exit.3") == marklock_enter.3 ]]
	[[ -z $(find "$prefix" -xtype l) ]]
}

destdir_stays_out_of_the_files() {
	local stage="$tmp/a stage"

	run_make install DESTDIR="$stage" PREFIX=/opt/marklock
	grep -qx prefix=/opt/marklock "$stage/opt/marklock/lib/pkgconfig/marklock.pc"
	diff <(files_in "$prefix") <(files_in "$stage/opt/marklock")
	[[ -z $(find "$stage" -lname '/*' -print -o -type f -exec grep -qF "$stage" {} \; -print) ]]
	run_make uninstall DESTDIR="$stage" PREFIX=/opt/marklock
	[[ -z $(files_in "$stage") ]]
}

uninstall_leaves_no_file() {
	run_make uninstall PREFIX="$prefix"
	[[ -z $(files_in "$prefix") ]]
}

tap_run installs_under_prefix cc_and_cflags_apply c11_links_to_the_soname cxx17_links \
	links_statically the_command_preloads_the_installed_library \
	calls_that_share_a_page_are_links destdir_stays_out_of_the_files uninstall_leaves_no_file
