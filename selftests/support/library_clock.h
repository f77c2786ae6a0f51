/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For a test that steers the library's own timing by defining clock_gettime(). The library reads
 * its clock from the vDSO, past any such function. So this shows it a vDSO whose clock is that one.
 */
#ifndef SELFTESTS_LIBRARY_CLOCK_H
#define SELFTESTS_LIBRARY_CLOCK_H

#include <dlfcn.h>
#include <elf.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <time.h>

#ifdef __aarch64__
#define VDSO_GETTIME "__kernel_clock_gettime"
#else
#define VDSO_GETTIME "__vdso_clock_gettime"
#endif

/* Section 0 has the names. The symbol's value is its distance from the image. */
static struct fake_vdso {
	Elf64_Ehdr header;
	Elf64_Shdr sections[2];
	Elf64_Sym symbol;
	char name[sizeof(VDSO_GETTIME)];
} fake_vdso = {
	.header = { .e_shoff = offsetof(struct fake_vdso, sections), .e_shnum = 2 },
	.sections[0] = { .sh_offset = offsetof(struct fake_vdso, name),
			 .sh_addr = offsetof(struct fake_vdso, name) },
	.sections[1] = { .sh_type = SHT_DYNSYM,
			 .sh_offset = offsetof(struct fake_vdso, symbol),
			 .sh_size = sizeof(Elf64_Sym) },
	.name = VDSO_GETTIME,
};

/* AddressSanitizer may call this before it can check an access. */
__attribute__((no_sanitize("address"))) unsigned long getauxval(unsigned long type)
{
	if (type != AT_SYSINFO_EHDR)
		return ((unsigned long (*)(unsigned long))dlsym(RTLD_NEXT, "getauxval"))(type);
	fake_vdso.symbol.st_value = (unsigned long)clock_gettime - (unsigned long)&fake_vdso;
	return (unsigned long)&fake_vdso;
}

#endif /* SELFTESTS_LIBRARY_CLOCK_H */
