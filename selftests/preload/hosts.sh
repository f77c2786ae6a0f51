#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# marklock run among other glibcs, loaders, interposers, sandboxes and limits.
cd "$(dirname "$0")/../.." || exit
. selftests/preload/common.sh

readonly PRELOAD=$BUILD/libmarklock-preload.so
readonly CONDITIONS=(play monotonic_wait realtime_wait play_between_processes)

# usage: stands_aside CAUSE COMMAND...
stands_aside() {
	exits 0 timeout 60 "${@:2}" on_glibc "${CONDITIONS[@]}"
	grep -q "^marklock: .*$1.*, so mutexes stay with glibc\$" "$tmp/err"
}

# Prints the folders of the other versions of glibc that apt can get. There may be none.
other_glibcs() {
	local installed version root

	installed=$(dpkg-query -W -f '${Version}' "libc6:$(dpkg --print-architecture)")
	for version in $(apt-cache madison libc6 | awk '{ print $3 }' | sort -u); do
		root=$BUILD/glibc/$version
		[[ $version != "$installed" ]] || continue
		[[ -d $root ]] || (
			cd "$tmp" && timeout 60 apt-get -qq download "libc6=$version" &&
				dpkg -x libc6_*.deb glibc && rm libc6_*.deb &&
				mkdir -p "${root%/*}" && mv glibc "$root"
		) >/dev/null 2>&1 || continue
		dirname "$(find "$root" -name libc.so.6)"
	done
}

one_binary_fits_each_layout_of_a_condition() {
	local folder

	probes "${CONDITIONS[@]}"
	LD_PRELOAD=$LIBS/libmock-moved.so probes "${CONDITIONS[@]}"
	for folder in $(other_glibcs 2>/dev/null); do
		echo "also on ${folder#"$BUILD"/}"
		WITHIN="$(echo "$folder"/ld-linux*) --library-path $folder" probes "${CONDITIONS[@]}"
	done
}

an_unknown_layout_is_left_to_glibc() {
	stands_aside 'layout of pthread_cond_t' \
		env LD_PRELOAD="$LIBS/libmock-in-front.so:$PRELOAD" "$PROGRAMS-probe"
	stands_aside 'layout of pthread_mutex_t' \
		env LD_PRELOAD="$LIBS/libmock-mutex.so:$PRELOAD" "$PROGRAMS-probe"
}

no_way_leads_round_the_preload() {
	exits 0 "$PROGRAMS-bypass"
	marklock run -- "$PROGRAMS-bypass" >"$tmp/out" 2>&1 || { cat "$tmp/out" && false; }
	[[ $(<"$tmp/out") != *'stay with glibc'* ]]
}

other_interposers_may_come_before_or_after() {
	local list

	for list in "$LIBS/libinterposer.so:$PRELOAD" "$PRELOAD:$LIBS/libinterposer.so"; do
		LD_PRELOAD=$list probes "${CONDITIONS[@]}"
	done
}

what_cannot_be_covered_is_left_to_glibc() {
	stands_aside 'libpreload-dependency.so uses dlmopen' \
		env LD_PRELOAD="$PRELOAD:$LIBS/libpreload-dependency.so" "$PROGRAMS-probe"
	stands_aside 'libinterposer-first.so is initialised before' \
		env LD_PRELOAD="$PRELOAD:$LIBS/libinterposer-first.so" "$PROGRAMS-probe"
	stands_aside 'libc.so.6 was loaded before' env LD_PRELOAD="libc.so.6:$PRELOAD" \
		"$PROGRAMS-probe"
}

# usage: sanitized SANITIZER [SOURCE...]
sanitized() {
	gcc -D_GNU_SOURCE -Iuapi -fsanitize="$1" -o "$tmp/probe" selftests/preload/probe.c "${@:2}"
}

address_sanitizer_works() {
	sanitized address
	LD_PRELOAD=$PRELOAD "$tmp/probe" on_marklock "${CONDITIONS[@]}"
	sanitized address -x c - <<<'const char *__asan_default_options(void) { return ""; }'
	timeout 60 marklock run -- "$tmp/probe" on_marklock play
}

thread_sanitizer_keeps_glibcs_mutexes() {
	sanitized thread
	stands_aside ThreadSanitizer marklock run -- setarch -R "$tmp/probe"
}

faketime_works_inside_and_outside() {
	local options steps

	while IFS='|' read -r options steps; do
		eval "options=($options)"
		read -ra steps <<<"$steps"
		timeout 60 faketime "${options[@]}" "$PROGRAMS-probe" "${steps[@]}"
		timeout 60 marklock run -- faketime "${options[@]}" "$PROGRAMS-probe" on_marklock \
			"${steps[@]}"
		timeout 60 faketime "${options[@]}" marklock run -- "$PROGRAMS-probe" on_marklock \
			"${steps[@]}"
	done <<-'END'
		2020-01-01|play realtime_wait
		-f +10y|play realtime_wait
		-m 2020-01-01|play realtime_wait
		-f '+0 x4'|play any_wait
		-f '2020-01-01 00:00:00'|play any_wait
	END
}

locked_memory_suffices() {
	probes lock_memory play block
	probes play lock_memory play block
	exits 0 timeout 60 marklock run --report -- "$PROGRAMS-probe" play lock_memory contend_widely
	grep -q 'most contended mutexes, 10 of 100[01]' "$tmp/err"
}

little_address_space_suffices() {
	WITHIN='prlimit --as=8000000' probes play block
	exits 0 timeout 60 marklock run --report -- prlimit --as=8000000 "$PROGRAMS-probe" block
	grep -q 'most contended mutexes, 1 of 1' "$tmp/err"
	probes play_without_memory
}

jemalloc_can_fork() {
	local list

	for list in "libjemalloc.so.2:$PRELOAD" "$PRELOAD:libjemalloc.so.2"; do
		exits 0 timeout 120 env LD_PRELOAD="$list" "$PROGRAMS-probe" on_marklock \
			fork_while_allocating
		[[ ! -s $tmp/err ]]
	done
}

qemu_user_works() {
	timeout 120 "qemu-$(uname -m)" -E LD_PRELOAD="$PRELOAD" "$PROGRAMS-probe" on_marklock \
		"${CONDITIONS[@]}" block
}

tap_run one_binary_fits_each_layout_of_a_condition an_unknown_layout_is_left_to_glibc \
	no_way_leads_round_the_preload other_interposers_may_come_before_or_after \
	what_cannot_be_covered_is_left_to_glibc address_sanitizer_works \
	thread_sanitizer_keeps_glibcs_mutexes faketime_works_inside_and_outside \
	survives_seccomp_filters survives_the_reuse_of_its_descriptors \
	leaves_closed_standard_descriptors_closed outlives_the_main_thread locked_memory_suffices \
	little_address_space_suffices jemalloc_can_fork qemu_user_works
