// SPDX-License-Identifier: MIT
/* A program that LD_PRELOAD cannot reach runs on its own locks, and its user should be told. */
#include <fcntl.h>
#include <gelf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "run/run.h"
#include "util/fail.h"

static int open_program(const char *path, struct stat *status)
{
	if (stat(path, status) || !S_ISREG(status->st_mode) || access(path, X_OK))
		return -1;
	return open(path, O_RDONLY | O_CLOEXEC);
}

/* The file that execvp() will take. */
static int open_on_path(const char *name, struct stat *status)
{
	const char *directory = getenv("PATH") ?: "/bin:/usr/bin";

	if (strchr(name, '/'))
		return open_program(name, status);
	for (;;) {
		int length = (int)strcspn(directory, ":");
		char path[PATH_MAX];
		int fd;

		snprintf(path, sizeof(path), "%.*s%s%s", length, directory, length ? "/" : "",
			 name);
		fd = open_program(path, status);
		if (fd >= 0 || !directory[length])
			return fd;
		directory += length + 1;
	}
}

static const char *elf_obstacle(Elf *elf)
{
	GElf_Phdr segment;

	if (elf_kind(elf) != ELF_K_ELF)
		return NULL;
	if (gelf_getclass(elf) != ELFCLASS64)
		return "is a 32-bit program";
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_INTERP)
			return NULL;
	}
	return "is linked statically";
}

void run_check_program(const char *name)
{
	struct stat status;
	int fd = open_on_path(name, &status);
	const char *obstacle;
	Elf *elf;

	if (fd < 0)
		return;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	/* The dynamic linker has no interpreter either, but preloads into the program that it is given. */
	obstacle = strncmp(basename(name), "ld-linux", strlen("ld-linux")) ? elf_obstacle(elf) :
									     NULL;
	elf_end(elf);
	close(fd);

	if (((status.st_mode & S_ISUID) && status.st_uid != getuid()) ||
	    ((status.st_mode & S_ISGID) && status.st_gid != getgid()))
		obstacle = "is set-user-ID or set-group-ID";
	if (obstacle)
		remark("%s %s, so its mutexes will not be on marklock", name, obstacle);
}
