// SPDX-License-Identifier: MIT
/*
 * Dynamic symbol tables, as the ELF ABI lays them out. This runs before any other library has been
 * initialised, so it calls nothing that one could have replaced: not even strcmp().
 */
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/base.h"
#include "preload/symbols.h"

#define VERSION_HIDDEN 0x8000U /* marks every version of a symbol but the default */

/* The start of a DT_GNU_HASH table. The buckets and then the chains follow the filter. */
struct gnu_hash {
	u32 nr_buckets;
	u32 first_hashed; /* the symbols before it are the undefined ones */
	u32 filter_words;
	u32 filter_shift;
	u64 filter[];
};

static bool same(const char *left, const char *right)
{
	while (*left && *left == *right) {
		left++;
		right++;
	}
	return *left == *right;
}

/* The dynamic linker adds the base to these addresses only where the section is writable. */
static void *dynamic_address(const struct link_map *object, const Elf64_Dyn *entry)
{
	Elf64_Addr address = entry->d_un.d_ptr;

	return (void *)(address < object->l_addr ? address + object->l_addr : address);
}

struct symbols symbols_of(const struct link_map *object)
{
	struct symbols symbols = { .base = object->l_addr };
	u64 soname = 0;

	for (const Elf64_Dyn *entry = object->l_ld; entry && entry->d_tag; entry++) {
		if (entry->d_tag == DT_SYMTAB)
			symbols.table = dynamic_address(object, entry);
		else if (entry->d_tag == DT_STRTAB)
			symbols.strings = dynamic_address(object, entry);
		else if (entry->d_tag == DT_VERSYM)
			symbols.versions = dynamic_address(object, entry);
		else if (entry->d_tag == DT_GNU_HASH)
			symbols.gnu_hash = dynamic_address(object, entry);
		else if (entry->d_tag == DT_HASH)
			symbols.hash = dynamic_address(object, entry);
		else if (entry->d_tag == DT_SONAME)
			soname = entry->d_un.d_val;
		else if (entry->d_tag == DT_FLAGS_1)
			symbols.init_first = entry->d_un.d_val & DF_1_INITFIRST;
	}
	symbols.soname = symbols.strings ? symbols.strings + soname : "";
	return symbols;
}

bool symbols_soname_is(const struct symbols *symbols, const char *soname)
{
	return same(symbols->soname, soname);
}

/* Whether the object uses a symbol @name that another must define. */
bool symbols_import(const struct symbols *symbols, const char *name)
{
	const struct gnu_hash *table = (const struct gnu_hash *)symbols->gnu_hash;
	u32 end = 0;

	if (table)
		end = table->first_hashed;
	else if (symbols->hash)
		end = symbols->hash[1];
	for (u32 i = 1; i < end; i++) {
		if (symbols->table[i].st_shndx == SHN_UNDEF &&
		    same(symbols->strings + symbols->table[i].st_name, name))
			return true;
	}
	return false;
}

/* The definition of @name after @last, or for NULL the first. NULL if there is no more. */
Elf64_Sym *symbols_next(const struct symbols *symbols, const char *name, const Elf64_Sym *last)
{
	const struct gnu_hash *table = (const struct gnu_hash *)symbols->gnu_hash;
	const u32 *buckets, *chains;
	u32 hash = 5381;

	if (!table)
		return NULL;
	buckets = (const u32 *)&table->filter[table->filter_words];
	chains = &buckets[table->nr_buckets];
	for (const char *c = name; *c; c++)
		hash = hash * 33 + (unsigned char)*c;

	for (u32 i = buckets[hash % table->nr_buckets]; i; i++) {
		Elf64_Sym *symbol = &symbols->table[i];

		if ((!last || symbol > last) && same(symbols->strings + symbol->st_name, name))
			return symbol;
		if (chains[i - table->first_hashed] & 1) /* ends the chain */
			break;
	}
	return NULL;
}

/* The default version of the function @name, or NULL. */
void *symbols_default(const struct symbols *symbols, const char *name)
{
	symbols_for_each_version(symbol, symbols, name) {
		if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC &&
		    !(symbols->versions &&
		      (symbols->versions[symbol - symbols->table] & VERSION_HIDDEN)))
			return symbol_address(symbols, symbol);
	}
	return NULL;
}

/*
 * Let the symbol table be written, or give it back the protection that it was loaded with. The
 * object must be a shared library that is linked at address 0. Returns false if that is refused.
 */
bool symbols_set_writable(const struct symbols *symbols, bool writable)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)symbols->base;
	const Elf64_Phdr *segment = (const Elf64_Phdr *)(symbols->base + header->e_phoff);
	Elf64_Addr table = (Elf64_Addr)symbols->table - symbols->base;

	for (u32 i = 0; i < header->e_phnum; i++, segment++) {
		u64 slack = segment->p_vaddr % getauxval(AT_PAGESZ);

		if (segment->p_type != PT_LOAD || table - segment->p_vaddr >= segment->p_memsz)
			continue;
		return !ml_syscall(SYS_mprotect, (long)(symbols->base + segment->p_vaddr - slack),
				   (long)(segment->p_memsz + slack),
				   PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0) |
					   (writable || (segment->p_flags & PF_W) ? PROT_WRITE : 0),
				   0, 0, 0);
	}
	return false;
}
