#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# marklock decode, on words as people paste them.
# shellcheck disable=SC2016 # backquotes are pasted too
cd "$(dirname "$0")/../.." || exit
. selftests/tools/common.sh

readonly HASHED='unlocked, hash 0xe6ea0c6, age 0'
readonly OLD_JOL='java.lang.Object object internals:
 OFFSET  SIZE   TYPE DESCRIPTION      VALUE
      0     4        (object header)  01 c6 a0 6e (00000001 11000110 10100000 01101110) (1856030209)
      4     4        (object header)  0e 00 00 00 (00001110 00000000 00000000 00000000) (14)
      8     4        (object header)  e5 01 00 f8 (11100101 00000001 00000000 11111000) (-134217243)
     12     4        (loss due to the next object alignment)
Instance size: 16 bytes'
readonly NEW_JOL='OFF  SZ   TYPE DESCRIPTION               VALUE
  0   8        (object header: mark)     0x0000000e6ea0c601 (hash: 0x0e6ea0c6; age: 0)
  8   4        (object header: class)    0xf80001e5
 12   4        (object alignment gap)'

# usage: means SUMMARY ARGUMENT...
means() {
	exits 0 marklock decode "${@:2}"
	diff <(echo "$1") <(grep -v '^ ' "$tmp/out")
}

hotspots_states() {
	means "$HASHED" --hotspot 01 c6 a0 6e 0e 00 00 00
	means 'biased, thread 0x7fe274804800, epoch 0, age 0' --hotspot 05 48 80 74 e2 7f 00 00
	means 'biased, thread 0x7fe274804800, epoch 1, age 2' --hotspot 15 49 80 74 e2 7f 00 00
	means 'thin, record 0x7000035b78a8' --hotspot a8 78 5b 03 00 70 00 00
	means 'thin, record 0x7000035b78ac' --hotspot ac 78 5b 03 00 70 00 00
	means 'inflated, monitor 0x7feb5d00e148' --hotspot 4a e1 00 5d eb 7f 00 00
	means 'unlocked, age 1' --hotspot 09 00 00 00 00 00 00 00
	means 'unlocked, hash 0x7fffffff, age 15' --hotspot 0x7fffffff79
	means 'anonymous, epoch 0, age 0' --hotspot 5
	means 'marked, forwardee 0x1000' --hotspot 0x1003
	means inflating --hotspot 0
}

marklocks_states() {
	means 'anonymous, age 0' 0
	means 'anonymous, stamp 0, class 65, epoch 0, age 0' 0x8205
	means 'biased, thread slot 1, generation 1, stamp 0x32932, class 65, epoch 0, age 0' \
		05 82 00 64 52 0e 00 04
	means 'unlocked, hash 0x12345678, age 3' 0x1234567800000019
	means 'thin, thread slot 1, generation 1, mode exit by store, age 0' 0x04000800
	means 'inflated, mode its holder died, flags contended, age 0' 0x682
	means 'inflated, trust unfenced, origin 0x5 in private memory, mode open to readers, age 0' \
		0xe0002806
	means 'inflated, thread slot 1, generation 1, mode closing for a writer, age 0' 0x04000c06
	means 'marked, forwardee 0xfffffffffffffff8' 18446744073709551611
}

every_way_to_write_a_word() {
	local form

	for form in 0xe6ea0c601 0X0000000E6EA0C601 e6ea0c601 0000000e6ea0c601 61985572353 \
		0x0e_6ea0_c601 $' 0xe6ea0c601\r\n' 0b111001101110101000001100011000000001 \
		0000000000000000000000000000111001101110101000001100011000000001 \
		'01 C6 A0 6E 0E 00 00 00' '0x01, 0xc6, 0xa0, 0x6e, 0x0e, 0x00, 0x00, 0x00' \
		'01:c6:a0:6e:0e:00:00:00' '[1 c6 a0 6e e 0 0 0]' $'01 c6 a0 6e\r\n0e 00 00 00\r\n' \
		$'\ufeff01\u00a0c6\ta0 6e  0e 00 00 00' '01 c6 a0 6e 0e 00 00 00 e5 01 00 f8' \
		'00000001 11000110 10100000 01101110 00001110 00000000 00000000 00000000' \
		$'0x7ffc1000 <lock>:\t0x01\t0xc6\t0xa0\t0x6e\t0x0e\t0x00\t0x00\t0x00' \
		$'0x7ffc1000:\t0x0000000e6ea0c601' $'01\nc6\na0\n6e\n0e\n00\n00\n00' \
		'`01 c6 a0 6e 0e 00 00 00`' $'\u200b0xe6ea0c601' \
		"$OLD_JOL" "${OLD_JOL//$'\n'/$'\r\n'}" "${OLD_JOL^^}" "$NEW_JOL" \
		"$(sed -n '3,4s/.*header)//p' <<<"$OLD_JOL")" \
		"$(sed -n '3,5s/.*(object/(object/p' <<<"$OLD_JOL")"; do
		means "$HASHED" --hotspot "$form"
		means "$HASHED" --hotspot <<<"$form"
		read -rd '' -a words <<<"$form" || true
		means "$HASHED" --hotspot -- "${words[@]}"
	done
}

each_table_of_several() {
	means "$HASHED"$'\n'"$HASHED"$'\n'"$HASHED" --hotspot - <<<"$OLD_JOL $NEW_JOL $OLD_JOL"
}

a_word_on_each_line() {
	means "$HASHED"$'\nunlocked, age 1' --hotspot \
		<<<$'01 c6 a0 6e 0e 00 00 00\r\n\r\n09 00 00 00 00 00 00 00\r'
	means "$HASHED"$'\n'"$HASHED" --hotspot <<<$'0xe6ea0c601\n61985572353'
}

json() {
	exits 0 marklock decode --json --hotspot 0x0e6ea0c609
	json_is '.state == "unlocked" and .word == "0x0000000e6ea0c609" and .fields.age.value == 1 and
		.bytes == "09 c6 a0 6e 0e 00 00 00" and .fields.hash.value == 242131142'
	exits 0 marklock decode --json 0x04000e5264008205
	json_is '.state == "biased" and .fields.class == {shift: 9, bits: 16, value: 65, meaning: "65"}'
}

bad_input_is_named() {
	refuses 2 'no word' marklock decode ''
	refuses 2 'no word' marklock decode </dev/null
	refuses 2 "'0x' is not" marklock decode 0x
	refuses 2 "'-5' is not" marklock decode -- -5
	refuses 2 "'\\033x' is not" marklock decode $'\ex'
	refuses 2 'more than 64 bits' marklock decode 0x10000000000000000
	refuses 2 'more than 64 bits' marklock decode 18446744073709551616
	refuses 2 'has 4 parts' marklock decode 01 00 00 00
	refuses 2 'has 1000 parts' marklock decode {1..1000}
	refuses 2 "'100' is not a byte" marklock decode 01 100 0 0 0 0 0 0
	refuses 2 'offsets 0 and 4' marklock decode --hotspot "$(sed 4d <<<"$OLD_JOL")"
	refuses 2 'offsets 0 and 4' marklock decode --hotspot "$(sed 3d <<<"$OLD_JOL")"
	refuses 2 'offsets 0 and 4' marklock decode --hotspot '(object header'
	refuses 2 'not a mark word of marklock' marklock decode 7
	refuses 2 'add --hotspot' marklock decode 01 c6 a0 6e 0e 00 00 00
	refuses 2 'in reverse' marklock decode --hotspot 01c6a06e0e000000
	refuses 2 'longer than' marklock decode </dev/zero
	refuses 2 UTF-8 marklock decode < <(iconv -t UTF-16 <<<1)
}

tap_run hotspots_states marklocks_states every_way_to_write_a_word each_table_of_several \
	a_word_on_each_line json bad_input_is_named
