#!/bin/bash
# SPDX-License-Identifier: MIT
#
# Tests `make install` as a user meets it: programs are built with pkg-config or CMake alone.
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

cat >"$tmp/CMakeLists.txt" <<'EOF'
cmake_minimum_required(VERSION 3.10)
project(user C CXX)
find_package(marklock ${REQUEST} REQUIRED NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_SYSTEM_PATH)
# As another package that depends on it would.
find_package(marklock REQUIRED)

add_executable(shared user.c)
target_link_libraries(shared PRIVATE marklock::marklock)
add_executable(static user.cc)
target_link_libraries(static PRIVATE marklock::marklock_static)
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

# usage: cmake_configure PREFIX [REQUEST]
#
# The cases share a build tree, so that CMake examines the compilers once.
cmake_configure() {
	cmake -S "$tmp" -B "$tmp/cmake" -Werror=dev -Umarklock_DIR -DCMAKE_PREFIX_PATH="$1" \
		-DREQUEST="${2-}"
}

# usage: cmake_build_and_run PREFIX INCLUDEDIR LIBDIR
cmake_build_and_run() {
	cmake_configure "$1"
	cmake --build "$tmp/cmake" --clean-first
	"$tmp/cmake/shared"
	"$tmp/cmake/static"
	grep -qF "${2// /\\ }/marklock.h" "$tmp/cmake/CMakeFiles/shared.dir/user.c.o.d"
	[[ $(ldd "$tmp/cmake/shared") == *"libmarklock.so.1 => $3/libmarklock.so.1 "* ]]
	[[ $(ldd "$tmp/cmake/static") != *libmarklock* ]]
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

cmake_links_both_libraries() {
	cmake_build_and_run "$prefix" "$prefix/include" "$prefix/lib"
}

cmake_checks_the_request() {
	local version request

	version=$(pkg-config --modversion marklock)
	for request in 0.1 "$version" "$version;EXACT" "0.1...$version" '0.1...<99'; do
		cmake_configure "$prefix" "$request"
	done
	for request in "$version.1" 99 '0.1;EXACT' "0.1...<$version" 0.0...0.1; do
		[[ $(cmake_configure "$prefix" "$request" 2>&1 || true) == \
			*'not accepted'*"$version"* ]]
	done
	[[ $(cmake_configure "$prefix" 'COMPONENTS;static' 2>&1 || true) == *'has no components'* ]]
}

cmake_passes_over_another_word_size() {
	cmake -S "$tmp" -B "$tmp/cmake32" -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_{C,CXX}_FLAGS=-m32 \
		-DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY &>"$tmp/said" && return 1
	[[ $(<"$tmp/said") == *'not accepted'*'8-byte pointers'* ]]
}

# Debian's layout, where /lib is a link to /usr/lib and there is no /include.
cmake_follows_a_tree_that_has_moved() {
	local old="$tmp/R&D one" new="$tmp/R&D two" lib

	lib=lib/$(cc -print-multiarch)
	run_make install-lib PREFIX="$old/usr" LIBDIR="$old/usr/$lib"
	ln -s usr/lib "$old/lib"
	cmake_build_and_run "$old" "$old/usr/include" "$old/usr/${lib%/}"
	mv "$old" "$new"
	cmake_build_and_run "$new" "$new/usr/include" "$new/usr/${lib%/}"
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
	links_statically cmake_links_both_libraries cmake_checks_the_request \
	cmake_passes_over_another_word_size cmake_follows_a_tree_that_has_moved \
	the_command_preloads_the_installed_library \
	calls_that_share_a_page_are_links destdir_stays_out_of_the_files uninstall_leaves_no_file
