#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The library in plugins, beside an allocator and liburcu, and under qemu-user.
cd "$(dirname "$0")/../.." || exit
# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh

readonly HELPER=${BUILD:-build}/selftests/processes

# usage: copies_of PLUGIN COUNT
copies_of() {
	local i

	for ((i = 0; i < $2; i++)); do
		cp "$1" "$tmp/copy$i.so"
		echo "$tmp/copy$i.so"
	done
}

a_plugin_can_be_unloaded() {
	"$HELPER-loader" unload "$HELPER-shared.so" "$HELPER-shared.so"
	"$HELPER-loader" unload "$HELPER-static.so" "$HELPER-static.so"
}

sixty_four_plugins_have_a_copy_each() {
	copies_of "$HELPER-static.so" 64 | xargs "$HELPER-loader" unload
}

musl_loads_plugins() {
	copies_of "$HELPER-musl.so" 8 | xargs "$HELPER-musl-loader" unload
}

two_copies_never_hold_one_lock() {
	local copies

	"$HELPER-loader" share "$HELPER-static.so" "$HELPER-shared.so" "$tmp/region1"
	"$HELPER-loader" share "$HELPER-shared.so" "$HELPER-static.so" "$tmp/region2"
	mapfile -t copies < <(copies_of "$HELPER-static.so" 2)
	"$HELPER-loader" share "${copies[@]}" "$tmp/region3"
}

fork_works_beside_an_allocator_and_liburcu() {
	timeout 120 "$HELPER-allocator"
	timeout 120 "$HELPER-allocator" first
}

deaths_are_found_under_qemu_user() {
	timeout 120 "qemu-$(uname -m)" "$HELPER-emulated"
}

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
tap_run a_plugin_can_be_unloaded sixty_four_plugins_have_a_copy_each musl_loads_plugins \
	two_copies_never_hold_one_lock fork_works_beside_an_allocator_and_liburcu \
	deaths_are_found_under_qemu_user
