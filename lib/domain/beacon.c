// SPDX-License-Identifier: MIT
/* The beacon and its note. The linkers fill them in, so no code runs for them. */
#include "domain/beacon.h"
#include "domain/domain.h"

#define QUOTED(text) #text
#define TEXT(macro)  QUOTED(macro)

/* It is not const, as a core has only those mappings of a file that have been written to. */
__attribute__((used, visibility("hidden"))) uintptr_t ml_beacon[ML_BEACON_VALUES] = {
	[ML_BEACON_SELF] = (uintptr_t)ml_beacon,
	[ML_BEACON_LAYOUT] = ML_LAYOUT,
	[ML_BEACON_HEADER] = (uintptr_t)&ml_private.header,
	[ML_BEACON_FORMAT] = (uintptr_t)&ml_private.format,
	[ML_BEACON_OWNER_FIELD_OFFSET] = (uintptr_t)&ml_private.owner_field_offset,
	[ML_BEACON_SLOTS] = (uintptr_t)ml_private.slots.origins,
	[ML_BEACON_CLASSES] = (uintptr_t)ml_private.classes.origins,
	[ML_BEACON_NAMES] = (uintptr_t)ml_private.names,
	[ML_BEACON_SPILL] = (uintptr_t)ml_private.spill,
};

/* A struct ml_note. C cannot give the distance between two objects as a constant. */
/* clang-format off */
__asm__(".pushsection .note.marklock, \"a\", %note\n"
	".balign 4\n"
	".long 2f - 1f, 4, " TEXT(ML_NOTE_TYPE) "\n"
	"1: .asciz \"" ML_NOTE_NAME "\"\n"
	"2: .balign 4\n"
	".long ml_beacon - .\n"
	".popsection");
/* clang-format on */
