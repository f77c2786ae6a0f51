#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# The man pages say what the headers say: the same calls, prototypes, structures and constants.
set -u
cd "$(dirname "$0")/../.." || exit
# shellcheck source=selftests/support/tap.sh
. selftests/support/tap.sh
export LC_ALL=C

readonly API=lib/include/marklock.h DEVICE=uapi/marklock/ioctl.h

# A header with no comments and no directives.
code_of() {
	grep -v '^#' "$1" | "${CC:-cc}" -E -P -x c -
}

text_of() {
	mandoc -T ascii "$@" | sed 's/.\x08//g'
}

# These two read C, and print a line for each match, without its spaces.

prototypes() {
	tr '\n' ' ' | grep -oP '\b((const|unsigned) )?\w+ \**marklock_\w+\([^;]*\);' | tr -d ' \t'
}

definitions() {
	tr '\n' ' ' | grep -oP '\b(struct|enum) marklock_\w+ \{[^}]*\};' | tr -d ' \t'
}

synopsis_of() {
	text_of "$1" | sed -n '/^SYNOPSIS/,/^DESCRIPTION/p'
}

calls() {
	code_of $API | grep -oP '\bmarklock_\w+(?=\()'
}

# In a difference, "<" marks what the header has, and ">" what the pages have.
agree() {
	[[ -n $1 ]]
	diff <(sort -u <<<"$1") <(sort -u <<<"$2")
}

# usage: are_mentioned PAGE WORD...
are_mentioned() {
	local text word

	text=$(text_of "$1")
	(($# > 1))
	for word in "${@:2}"; do
		grep -qw "$word" <<<"$text" || { echo "$1 lacks $word" && false; }
	done
}

the_synopses_have_the_headers_prototypes() {
	local page

	agree "$(code_of $API | prototypes)" \
		"$(for page in docs/man/*.3; do synopsis_of "$page"; done | prototypes)"
}

each_call_leads_to_its_own_synopsis() {
	local call

	for call in $(calls) MARKLOCK_SYNCHRONIZED{,_OR,_SHARED}; do
		grep -q "\b$call(" <<<"$(synopsis_of "docs/man/$call.3")" ||
			{ echo "no page for $call" && false; }
	done
}

no_page_outlives_its_call() {
	agree "$(calls && printf '%s\n' MARKLOCK_SYNCHRONIZED{,_OR,_SHARED} marklock_mutex)" \
		"$(basename -s .3 docs/man/*.3)"
}

the_library_exports_the_documented_calls_and_the_inline_paths_own() {
	agree "$(calls && grep -ohE 'marklock_(slow_\w+|scope_abort|current_v\w+)' lib/include/marklock/*)" \
		"$(nm -D --defined-only "${BUILD:-build}/libmarklock.so" | grep -oP ' \K\w+(?=@@)' |
			grep -v '^MARKLOCK_')"
}

the_pages_show_the_headers_types() {
	agree "$(code_of $API | definitions)" "$(text_of docs/man/*.3 | definitions)"
}

the_devices_page_shows_each_request() {
	local constants

	agree "$(code_of $DEVICE | definitions)" "$(text_of docs/man/marklock.4 | definitions)"
	mapfile -t constants < <(grep -oP '^#define \K(?!MARKLOCK_IOC_MAGIC)\w+(?=\s)' $DEVICE)
	are_mentioned docs/man/marklock.4 "${constants[@]}"
}

the_cxx_page_shows_each_member() {
	local member='\w+(?=\([^()]*\)( noexcept)?'

	agree "$(sed '/^private:/,$d' lib/include/marklock.hpp | grep -oP "^\t\w.* \K$member$)")" \
		"$(synopsis_of docs/man/marklock_mutex.3 | grep -oP "$member;)")"
}

each_setting_is_described() {
	local settings

	mapfile -t settings < <(grep -oP '^\t\[ML_\w+\] = \{ "\K\w+' lib/base/settings.c)
	are_mentioned docs/man/marklock_set.3 "${settings[@]}"
}

references_lead_somewhere() {
	local page

	for page in $(text_of docs/man/* | grep -oP '\bmarklock[\w-]*\(\d\)' | sort -u | tr '(' .); do
		[[ -f docs/man/${page%)} ]] || { echo "no ${page%)}" && false; }
	done
}

the_markup_is_sound() {
	mandoc -T lint -W warning docs/man/*
}

tap_run the_synopses_have_the_headers_prototypes each_call_leads_to_its_own_synopsis \
	no_page_outlives_its_call the_library_exports_the_documented_calls_and_the_inline_paths_own \
	the_pages_show_the_headers_types the_devices_page_shows_each_request \
	the_cxx_page_shows_each_member each_setting_is_described references_lead_somewhere \
	the_markup_is_sound
