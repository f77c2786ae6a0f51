# SPDX-License-Identifier: MIT
"""gdb's printer for marklock_t: `source` this file, then print a lock.

It only reads memory, so it works on a core file and runs nothing in a hung process. The word's
fields need nothing more. Names, IDs and depths come from the library's tables, and so need the
library's debugging information. `print/r` shows the raw word.
"""
import re

import gdb
import gdb.printing

# uapi/marklock/word.h
THIN, UNLOCKED, INFLATED, MARKED, BIASED, SHARED = 0, 1, 2, 3, 5, 6
PLAIN, REVOKED, ATOMIC, INCONSISTENT = 0, 1, 2, 3
SLOT_BITS, THREAD_BITS = 15, 21
AGE_MASK = 0x78
STREAK = 1 << 7
CLASS_OF_LEASES = 63
STAMPED = 1 << 63

# uapi/marklock/record.h, slot.h and domain.h
HOLDS, READS = (1, 2, 3, 4), (6, 7)
MIXED, MIXED_BITS = 1 << 31, 15
KEY_SPILLS, KEY_FLAGS = 8, 63
FIRST_SPILL_SIZE = 256
LIFE_LIVE = 1
STATE_WAITING, STATE_ENTERING = 1, 2
FUTEX_OWNER_DIED = 0x40000000


def field(word, shift, bits):
    return word >> shift & ((1 << bits) - 1)


def place_of(key):
    return (key & ~KEY_FLAGS) // 8


def read(address, size):
    return bytes(gdb.selected_inferior().read_memory(int(address), size))


def bytes_of(value):
    return read(value.address, value.type.sizeof)


def length_of(array):
    return array.type.sizeof // array.type.target().sizeof


def entry_of(table, name, index):
    """An entry of a struct ml_table of the struct @name."""
    origin = table["origins"][(index | 1).bit_length() - 1]
    return origin.cast(gdb.lookup_type("struct " + name).pointer())[index]


def in_use(first, count, key):
    """Those of @count structs from @first whose field @key is not 0. It reads them all at once."""
    kind = first.type.target()
    start, size = kind[key].bitpos // 8, kind[key].type.sizeof
    raw = memoryview(read(first, count * kind.sizeof))[start:]
    return (first[i] for i in range(count) if any(raw[i * kind.sizeof :][:size]))


def quoted(raw):
    """Names come from users, and go to a terminal."""
    escapes = {ord('"'): '\\"', ord("\\"): "\\\\"}
    return '"%s"' % "".join(
        escapes.get(byte, chr(byte) if 0x20 <= byte < 0x7F else "\\%03o" % byte)
        for byte in raw.split(b"\0")[0]
    )


class Place:
    """A lock's domain, and its offset there."""

    def __init__(self, address):
        self.domain = gdb.parse_and_eval("ml_private")
        ranges = gdb.parse_and_eval("'lib/thread/ranges.c'::ranges")
        for i in range(int(gdb.parse_and_eval("'lib/thread/ranges.c'::nr_ranges"))):
            entry = ranges[i]
            if int(entry["start"]) <= address < int(entry["end"]):
                self.domain = entry["domain"].dereference()
                address = (address + int(entry["shift"])) % (1 << 8 * entry["shift"].type.sizeof)
                break
        self.header = self.domain["header"].dereference()
        self.offset = self.offset_at(address, self.domain["header"], self.domain["origin"])
        self.nr_slots = self.bounded("nr_slots", "max_threads")

    def bounded(self, count, limit):
        return min(int(self.header[count]), int(self.domain["format"][limit]))

    def offset_at(self, address, base, origin):
        in_header = address - int(base)
        if 0 <= in_header < int(self.domain["data_offset"]):
            return in_header
        return (address - int(origin)) % (1 << 8 * self.domain["origin"].type.sizeof)

    def name(self):
        levels = 1 if self.domain["region"] else length_of(self.domain["names"])
        for level in range(min(int(self.header["name_levels"]), levels)):
            count = int(self.domain["format"]["max_names"]) >> 2 * (levels - 1 - level) or 1
            for entry in in_use(self.domain["names"][level], count, "lock"):
                if int(entry["lock"]) == self.offset + 1:
                    return quoted(bytes_of(entry["name"]))
        return None

    def class_name(self, index):
        if index >= self.bounded("nr_classes", "max_classes"):
            return None
        name = bytes_of(entry_of(self.domain["classes"], "marklock_class_entry", index)["name"])
        return quoted(name) if name[0] else None

    def slot(self, thread):
        index = field(thread, 0, SLOT_BITS)
        return entry_of(self.domain["slots"], "marklock_slot", index if index <= self.nr_slots else 0)

    @staticmethod
    def occupied(slot):
        died = int(slot["robust"]["word"]) & FUTEX_OWNER_DIED
        return int(slot["life"]) & 3 == LIFE_LIVE and not died

    @staticmethod
    def is_thread(who, thread):
        return field(int(who["identity"]), 0, THREAD_BITS) == thread

    def thread(self, thread):
        slot = self.slot(thread)
        for who, alive in (slot["who"], self.occupied(slot)), (slot["last_dead"], False):
            if self.is_thread(who, thread):
                ids = "pid %d tid %d " % (int(who["pid"]), int(who["tid"]))
                return ids + quoted(bytes_of(who["comm"])) + ("" if alive else " (dead)")
        return None

    def count(self, thread, kinds):
        """The count in @thread's record of this lock, if it has one of @kinds; or None."""
        slot = self.slot(thread)
        spills = bool(slot["retired"])
        if self.is_thread(slot["who"], thread):
            for record in in_use(slot["records"][0].address, length_of(slot["records"]), "key"):
                key = int(record["key"])
                offset = self.offset_at(place_of(key), slot["base"], slot["origin"])
                if key & 7 in kinds and offset == self.offset:
                    return int(record["nested"])
                spills |= bool(key & KEY_SPILLS)

        for level in range(self.bounded("nr_levels", "spill_levels") if spills else 0):
            for record in in_use(self.domain["spill"][level], FIRST_SPILL_SIZE << 2 * level, "key"):
                key = int(record["key"])
                if place_of(key) == self.offset and key & 7 in kinds and record["thread"] == thread:
                    return int(record["nested"])
        return None

    def depth(self, thread):
        """As text, or None if @thread does not hold the lock."""
        count = self.count(thread, HOLDS)
        if count is None:
            return None
        if not count & MIXED:
            return "depth %d" % (count + 1)
        shared = field(count, MIXED_BITS, MIXED_BITS)
        return "depth %d (%d shared)" % (field(count, 0, MIXED_BITS) + shared, shared)

    def live_slots(self):
        return filter(self.occupied, map(self.slot, range(1, self.nr_slots + 1)))

    def readers(self):
        threads = (field(int(slot["who"]["identity"]), 0, THREAD_BITS) for slot in self.live_slots())
        return [thread for thread in threads if self.count(thread, READS) is not None]

    def queued(self, state):
        return sum(
            1 for slot in self.live_slots() if int(slot["state"]) & state and slot["lock"] == self.offset
        )


def thread_text(thread, place):
    known = place and place.thread(thread)
    return known or "slot %d generation %d" % (field(thread, 0, SLOT_BITS), thread >> SLOT_BITS)


def describe_biased(word, place):
    owner, index = field(word, 43, THREAD_BITS), field(word, 9, 16)
    leased = owner and index == CLASS_OF_LEASES
    verb = "leased to " if leased else "biased to "
    yield verb + thread_text(owner, place) if owner else "anonymous"
    if owner and place:
        yield place.depth(owner) or "not held"
    if leased:
        return
    yield "class %s" % (place and place.class_name(index) or index)
    if field(word, 7, 2):
        yield "epoch %d" % field(word, 7, 2)


def describe_shared(word, place):
    yield "inflated"
    if place:
        yield from ("read by " + thread_text(reader, place) for reader in place.readers())
    if field(word, 9, 2) == PLAIN:
        yield "open to readers"
    else:
        yield "closing for " + thread_text(field(word, 11, THREAD_BITS), place)
    yield from describe_queues_and_hash(word, place)


def describe_queues_and_hash(word, place):
    for state, what in (STATE_ENTERING, "entering"), (STATE_WAITING, "waiting"):
        count = place and word & 7 in (INFLATED, SHARED) and place.queued(state)
        if count:
            yield "%d %s" % (count, what)
    if field(word, 32, 31) and not word & STAMPED:
        yield "hash %#x" % field(word, 32, 31)


def describe_unbiased(word, place):
    mode = field(word, 9, 2)
    holder = field(word, 11, THREAD_BITS) if field(word, 11, SLOT_BITS) else 0
    depth = place.depth(holder) if holder and place else None

    yield {THIN: "thin", UNLOCKED: "unlocked", INFLATED: "inflated"}[word & 7]
    if holder and mode == REVOKED and not depth:
        yield "bias revoked from " + thread_text(holder, place)
        yield "not held" if place else "which may hold it"
    elif holder:
        yield "held by " + thread_text(holder, place)
    if depth:
        yield depth
    yield from describe_queues_and_hash(word, place)
    if mode == INCONSISTENT:
        yield "inconsistent"
    if mode == REVOKED and not holder:
        yield "unrecoverable"


def describe(word, place):
    tag = word & 7
    if tag == MARKED:
        return "marked, forwarded to %#x" % (word - MARKED)
    if not word & ~AGE_MASK:
        parts = ["anonymous"]
    elif tag == BIASED:
        parts = list(describe_biased(word, place))
    elif tag == SHARED and (
        field(word, 9, 2) == PLAIN or (field(word, 9, 2) == ATOMIC and field(word, 11, SLOT_BITS))
    ):
        parts = list(describe_shared(word, place))
    elif (
        tag == INFLATED
        or (tag == THIN and field(word, 11, SLOT_BITS))
        or field(word & ~(AGE_MASK | STREAK), 0, 32) == UNLOCKED
    ):
        parts = list(describe_unbiased(word, place))
    else:
        return "no mark word: %#x" % word

    if word & AGE_MASK:
        parts.append("age %d" % field(word, 3, 4))
    name = place and place.name()
    return (name + ": " if name else "") + ", ".join(parts)


def missing_from_core(address):
    """Whether a core file is being read, and lacks @address. gdb then gives zeros, or a file's bytes."""
    listing = gdb.execute("maintenance info sections", to_string=True)
    _, is_core, sections = listing.rpartition("Core file:")
    loaded = re.findall(r"(0x\w+)->(0x\w+) at \w+: load\w+ .*HAS_CONTENTS", sections)
    return is_core and not any(int(start, 16) <= address < int(end, 16) for start, end in loaded)


class LockPrinter:
    def __init__(self, value):
        self.value = value

    def to_string(self):
        word = int(self.value["word"])
        missing = self.value.address and missing_from_core(int(self.value.address))
        if missing and not word:
            return "<unknown: not in the core file>"
        try:
            text = describe(word, self.value.address and Place(int(self.value.address)))
        except gdb.error:
            # The tables have no debugging information, do not exist yet, or are not in the core.
            text = describe(word, None)
        return ("<not in the core file; its file now has: %s>" if missing else "<%s>") % text


printers = gdb.printing.RegexpCollectionPrettyPrinter("marklock")
printers.add_printer("marklock_t", "^marklock$", LockPrinter)
gdb.printing.register_pretty_printer(gdb.current_objfile(), printers, replace=True)
