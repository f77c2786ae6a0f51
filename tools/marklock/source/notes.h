/* SPDX-License-Identifier: MIT */
/* Finding the library in a loaded program or shared object, by its ELF note. */
#ifndef SOURCE_NOTES_H
#define SOURCE_NOTES_H

#include "inspect/image.h"
#include "source/memory.h"

/* Fill @remote from the note of the object that is loaded at @start. False if it has none. */
bool note_find(struct memory *memory, uint64_t start, struct ml_remote *remote);

#endif /* SOURCE_NOTES_H */
