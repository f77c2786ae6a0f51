/* SPDX-License-Identifier: MIT */
/* The dynamic symbol tables of loaded objects, read and changed without the dynamic linker. */
#ifndef PRELOAD_SYMBOLS_H
#define PRELOAD_SYMBOLS_H

#include <link.h>
#include <stdbool.h>

struct symbols {
	Elf64_Addr base;
	Elf64_Sym *table;
	const char *strings;
	const Elf64_Half *versions; /* may be NULL */
	const Elf64_Word *gnu_hash; /* may be NULL */
	const Elf64_Word *hash;	    /* may be NULL */
	const char *soname;	    /* "" if there is none */
	bool init_first;	    /* it was linked with -z initfirst */
};

/* Visit every version of the symbol @name that the object defines. */
#define symbols_for_each_version(symbol, symbols, name)                        \
	for (Elf64_Sym * (symbol) = symbols_next(symbols, name, NULL); symbol; \
	     (symbol) = symbols_next(symbols, name, symbol))

struct symbols symbols_of(const struct link_map *object);
bool symbols_soname_is(const struct symbols *symbols, const char *soname);
bool symbols_import(const struct symbols *symbols, const char *name);
Elf64_Sym *symbols_next(const struct symbols *symbols, const char *name, const Elf64_Sym *last);
void *symbols_default(const struct symbols *symbols, const char *name);
bool symbols_set_writable(const struct symbols *symbols, bool writable);

static inline void *symbol_address(const struct symbols *symbols, const Elf64_Sym *symbol)
{
	return (void *)(symbols->base + symbol->st_value);
}

/* Make later look-ups of @symbol find @address. The table must have been made writable. */
static inline void symbol_redirect(const struct symbols *symbols, Elf64_Sym *symbol, void *address)
{
	symbol->st_value = (Elf64_Addr)address - symbols->base;
}

#endif /* PRELOAD_SYMBOLS_H */
