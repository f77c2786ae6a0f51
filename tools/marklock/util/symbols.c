// SPDX-License-Identifier: MIT
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "util/fail.h"
#include "util/symbols.h"

char *demangle(const char *name, char *buffer, size_t *size, int *status) __asm__("__cxa_demangle");

struct object {
	const char *path;
	Dwfl_Module *module; /* NULL if it cannot be read */
	void *symbols;	     /* a tree, by address */
};

struct object *object_open(const char *path, int fd)
{
	static const Dwfl_Callbacks callbacks = { .find_debuginfo = dwfl_standard_find_debuginfo };
	struct object *object = must(calloc(1, sizeof(*object)));
	Dwfl *session;

	object->path = must(strdup(path));
	if (fd < 0)
		return object;

	/* Alone in its session, it can lie at its own addresses. */
	session = must(dwfl_begin(&callbacks));
	object->module = dwfl_report_elf(session, path, path, fd, 0, true);
	dwfl_report_end(session, NULL, NULL);
	if (!object->module) {
		dwfl_end(session);
		close(fd);
	}
	return object;
}

static const char *readable(const char *name)
{
	const char *plain = name && !strncmp(name, "_Z", 2) ? demangle(name, NULL, NULL, NULL) :
							      NULL;

	return plain ?: name;
}

static const char *inlined_name(Dwarf_Die *scope)
{
	Dwarf_Attribute attribute;

	return readable(
		dwarf_formstring(dwarf_attr_integrate(scope, DW_AT_linkage_name, &attribute)) ?:
			dwarf_diename(scope));
}

/* @symbol is inside the inlined function @scope. Name it so, and return its caller. */
static struct symbol *add_caller(struct symbol *symbol, Dwarf_Die *unit, Dwarf_Die *scope)
{
	struct symbol *caller = must(malloc(sizeof(*caller)));
	Dwarf_Attribute attribute;
	Dwarf_Word source, line = 0;
	Dwarf_Files *sources;

	*caller = *symbol;
	caller->source = NULL;
	if (!dwarf_formudata(dwarf_attr(scope, DW_AT_call_file, &attribute), &source) &&
	    !dwarf_getsrcfiles(unit, &sources, NULL))
		caller->source = dwarf_filesrc(sources, source, NULL, NULL);
	dwarf_formudata(dwarf_attr(scope, DW_AT_call_line, &attribute), &line);
	caller->line = (int)line;

	symbol->function = inlined_name(scope);
	symbol->caller = caller;
	return caller;
}

/* clang writes no .debug_aranges, by which alone libdw would find the unit. */
static Dwarf_Die *unit_at(Dwfl_Module *module, Dwarf_Addr address, Dwarf_Addr *bias)
{
	Dwarf_Die *unit = dwfl_module_addrdie(module, address, bias);

	if (unit && dwarf_haspc(unit, address - *bias) > 0)
		return unit;
	for (unit = NULL; (unit = dwfl_module_nextcu(module, unit, bias));)
		if (dwarf_haspc(unit, address - *bias) > 0)
			break;
	return unit;
}

static void add_source(struct symbol *symbol, Dwfl_Module *module, Dwarf_Addr address)
{
	Dwarf_Die *innermost = NULL, *scopes = NULL;
	Dwarf_Addr bias;
	Dwarf_Die *unit = unit_at(module, address, &bias);
	Dwarf_Line *line = unit ? dwarf_getsrc_die(unit, address - bias) : NULL;
	int count = 0;

	if (!line)
		return;
	symbol->source = dwarf_linesrc(line, NULL, NULL);
	dwarf_lineno(line, &symbol->line);

	/* The first call goes on to where an inlined function is defined, not where it is called. */
	if (dwarf_getscopes(unit, address - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count; i++)
		if (dwarf_tag(&scopes[i]) == DW_TAG_inlined_subroutine)
			symbol = add_caller(symbol, unit, &scopes[i]);
	free(innermost);
	free(scopes);
}

static void look_up(struct symbol *symbol, Dwfl_Module *module)
{
	GElf_Sym entry;
	GElf_Off within;
	const char *name = dwfl_module_addrinfo(module, symbol->address, &within, &entry, NULL,
						NULL, NULL);

	/* In a stripped file, libdw offers the nearest label, which is some other function's. */
	if (name && within < entry.st_size)
		symbol->function = readable(name);
	add_source(symbol, module, symbol->address);
}

static int by_address(const void *a, const void *b)
{
	const struct symbol *left = a, *right = b;

	return (left->address > right->address) - (left->address < right->address);
}

static const struct symbol *object_symbol(struct object *object, uint64_t address)
{
	const struct symbol place = { .object = object->path, .address = address };
	struct symbol **found = tfind(&place, &object->symbols, by_address), *symbol;

	if (found)
		return *found;
	symbol = must(malloc(sizeof(*symbol)));
	*symbol = place;
	if (object->module)
		look_up(symbol, object->module);
	must(tsearch(symbol, &object->symbols, by_address));
	return symbol;
}

const struct symbol *object_symbol_at_offset(struct object *object, uint64_t offset)
{
	GElf_Addr bias;
	Elf *elf = dwfl_module_getelf(object->module, &bias);
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && offset - segment.p_offset < segment.p_filesz)
			return object_symbol(object, offset - segment.p_offset + segment.p_vaddr);
	return object_symbol(object, offset);
}

static int by_path(const void *a, const void *b)
{
	return strcmp(((const struct object *)a)->path, ((const struct object *)b)->path);
}

const struct symbol *symbol_at(const char *path, uint64_t address)
{
	static void *objects;
	struct object **found = tfind(&(struct object){ .path = path }, &objects, by_path);

	if (!found)
		found = must(
			tsearch(object_open(path, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)),
				&objects, by_path));
	return object_symbol(*found, address);
}

const char *symbol_text(const struct symbol *symbol, struct symbol_text *room)
{
	if (symbol->function || !symbol->object)
		return symbol->function ?: "[unknown]";
	snprintf(room->text, sizeof(room->text), "%s+0x%jx", basename(symbol->object),
		 (uintmax_t)symbol->address);
	return room->text;
}
