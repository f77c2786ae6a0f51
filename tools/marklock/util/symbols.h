/* SPDX-License-Identifier: MIT */
/* Symbols and source lines in programs and libraries. What these return lasts for good. */
#ifndef UTIL_SYMBOLS_H
#define UTIL_SYMBOLS_H

#include <stdint.h>

/* One function of a call chain. An address has several if some were inlined. */
struct symbol {
	const char *function; /* or variable, demangled; NULL if it is not known */
	const char *object;   /* the path of the program or library, or NULL */
	uint64_t address;     /* as that file counts them */
	const char *source;   /* NULL without debugging information */
	int line;
	const struct symbol *caller; /* into which it was inlined, or NULL */
};

struct object;

/* Takes over @fd. If that is -1, or no ELF file, the object's symbols have only their place. */
struct object *object_open(const char *path, int fd);
const struct symbol *object_symbol_at_offset(struct object *object, uint64_t offset);

const struct symbol *symbol_at(const char *path, uint64_t address);

struct symbol_text {
	char text[280];
};

/* Its function, or else its file and address, in @room. It is not yet safe for a terminal. */
const char *symbol_text(const struct symbol *symbol, struct symbol_text *room);

#endif /* UTIL_SYMBOLS_H */
