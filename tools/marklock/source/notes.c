// SPDX-License-Identifier: MIT
/* Everything is read from memory, since the file may be deleted, replaced or in another namespace. */
#include <gelf.h>
#include <string.h>

#include "domain/beacon.h"
#include "source/notes.h"

/* The least that a core keeps of an object. The linkers put the program headers there. */
#define HEAD_SIZE  4096
/* Of a segment of notes, so much is searched. */
#define NOTES_SIZE 16384

/* The address of the beacon, by the note among the @size bytes at @address; or 0. */
static uint64_t search(struct memory *memory, uint64_t address, uint64_t size)
{
	struct ml_note note = { sizeof(ML_NOTE_NAME), sizeof(note.distance), ML_NOTE_TYPE,
				.name = ML_NOTE_NAME };
	const size_t fixed = offsetof(struct ml_note, distance);
	char notes[NOTES_SIZE];
	const char *found;

	if (size > sizeof(notes))
		size = sizeof(notes);
	if (size < sizeof(note) || memory_read(memory, address, notes, (size_t)size))
		return 0;
	found = memmem(notes, (size_t)size - sizeof(note.distance), &note, fixed);
	if (!found)
		return 0;
	memcpy(&note, found, sizeof(note));
	return address + (uint64_t)(found - notes) + fixed + (uint64_t)note.distance;
}

static uint64_t beacon_of(struct memory *memory, uint64_t start, Elf *object)
{
	uint64_t bias = start, beacon = 0;
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(object, i, &header); i++) {
		if (header.p_type == PT_LOAD) {
			bias = start - (header.p_vaddr - header.p_offset);
			break;
		}
	}
	for (int i = 0; !beacon && gelf_getphdr(object, i, &header); i++) {
		if (header.p_type == PT_NOTE)
			beacon = search(memory, bias + header.p_vaddr, header.p_filesz);
	}
	return beacon;
}

bool note_find(struct memory *memory, uint64_t start, struct ml_remote *remote)
{
	_Alignas(Elf64_Ehdr) char head[HEAD_SIZE];
	Elf *object;

	if (memory_read(memory, start, head, sizeof(head)) || memcmp(head, ELFMAG, SELFMAG) != 0)
		return false;
	elf_version(EV_CURRENT);
	object = elf_memory(head, sizeof(head));
	*remote = (struct ml_remote){
		.read = memory_read,
		.memory = memory,
		.beacon = beacon_of(memory, start, object),
		.pointer_size = gelf_getclass(object) == ELFCLASS32 ? 4 : 8,
		.is_core = memory->is_core,
	};
	elf_end(object);
	return remote->beacon;
}
