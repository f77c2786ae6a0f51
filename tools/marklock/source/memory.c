// SPDX-License-Identifier: MIT
/*
 * A descriptor of /proc/PID/mem stays with one address space, so a PID that is used again cannot
 * mislead it.
 */
#include <elfutils/libdwfl.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "source/memory.h"
#include "util/array.h"

int memory_open_process(struct memory *memory, pid_t tid)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/mem", tid);
	*memory = (struct memory){ .fd = open(path, O_RDONLY | O_CLOEXEC) };
	return memory->fd < 0 ? errno : 0;
}

static int by_start(const void *left, const void *right)
{
	return compare(((const struct mapping *)left)->start,
		       ((const struct mapping *)right)->start);
}

static void list_segments(struct memory *memory, Elf *core, uint64_t file_size)
{
	struct mappings *segments = &memory->segments;
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(core, i, &header); i++) {
		struct mapping segment = { .start = header.p_vaddr,
					   .end = header.p_vaddr + header.p_filesz,
					   .offset = header.p_offset };

		if (header.p_type != PT_LOAD || segment.end <= segment.start)
			continue;
		memory->truncated |= header.p_offset > file_size ||
				     header.p_filesz > file_size - header.p_offset;
		array_push(segments->at, segments->count, segment);
	}
	array_sort(segments->at, segments->count, sizeof(struct mapping), by_start);
}

static pid_t pid_of(Elf *core)
{
	static const Dwfl_Callbacks callbacks;
	Dwfl *session = must(dwfl_begin(&callbacks));
	pid_t pid = dwfl_core_file_attach(session, core);

	dwfl_end(session);
	return pid > 0 ? pid : 0;
}

bool memory_open_core(struct memory *memory, const char *path, pid_t *pid)
{
	struct stat status;
	GElf_Ehdr header;
	Elf *core;

	/* Opening a device can have effects. */
	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	*memory = (struct memory){ .fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (memory->fd < 0)
		return false;

	elf_version(EV_CURRENT);
	core = elf_begin(memory->fd, ELF_C_READ, NULL);
	memory->is_core = core && gelf_getehdr(core, &header) && header.e_type == ET_CORE;
	if (memory->is_core) {
		list_segments(memory, core, (uint64_t)status.st_size);
		*pid = pid_of(core);
	} else {
		memory_close(memory);
	}
	elf_end(core);
	return memory->is_core;
}

void memory_close(struct memory *memory)
{
	if (memory->fd >= 0)
		close(memory->fd);
	memory->fd = -1;
	mappings_free(&memory->segments);
}

static int by_containing(const void *key, const void *element)
{
	const struct mapping *segment = element;
	uint64_t address = *(const uint64_t *)key;

	return address < segment->start ? -1 : address >= segment->end;
}

/* As pread(), but an end of the file is an error. */
static ssize_t read_core(const struct memory *memory, uint64_t address, void *to, size_t size)
{
	const struct mappings *segments = &memory->segments;
	const struct mapping *segment = NULL;

	if (segments->count)
		segment = bsearch(&address, segments->at, segments->count, sizeof(*segment),
				  by_containing);
	if (!segment)
		return -1;
	if (size > segment->end - address)
		size = (size_t)(segment->end - address);
	return pread(memory->fd, to, size, (off_t)(segment->offset + address - segment->start)) ?:
												  -1;
}

int memory_read(void *memory, uint64_t address, void *to, size_t size)
{
	const struct memory *from = memory;

	for (size_t done = 0; done < size;) {
		char *rest = (char *)to + done;
		ssize_t got = from->is_core ?
				      read_core(from, address + done, rest, size - done) :
				      pread(from->fd, rest, size - done, (off_t)(address + done));

		if (got <= 0)
			return got ? EFAULT : ESRCH;
		done += (size_t)got;
	}
	return 0;
}
