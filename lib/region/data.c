// SPDX-License-Identifier: MIT
/*
 * A mapping of the program's own must belong to one region only. Two sets of tables over one lock
 * would give two threads the same name.
 *
 * Its users lock a byte of their own region's file that stands for that data. /proc/locks shows it
 * to a newcomer, whatever has become of that file's name.
 */
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/proc.h"
#include "region/filelock.h"

struct data {
	u64 address;
	struct ml_mapping mapping;
	u64 key;
};

static u64 mix(u64 hash, u64 value)
{
	hash = (hash ^ value) * 0xff51afd7ed558ccdULL;
	return hash ^ hash >> 32;
}

/* Different files have the same numbers in btrfs's subvolumes, and among System V's segments. */
static u64 namesake_number(const struct ml_mapping *mapping)
{
	struct statfs file_system;
	struct stat status;

	if (!statfs(mapping->path, &file_system) && (u32)file_system.f_type == BTRFS_SUPER_MAGIC &&
	    !stat(mapping->path, &status))
		return status.st_dev;
	return !strncmp(mapping->path, "/SYSV", strlen("/SYSV"));
}

static bool find_data(char *line, void *arg)
{
	struct data *data = arg;
	struct ml_mapping *mapping = &data->mapping;

	ml_mapping_parse(line, mapping);
	if (data->address >= mapping->end)
		return false;
	data->key = mix(mix(mix(mix(0, mapping->device), mapping->inode), namesake_number(mapping)),
			mapping->offset + data->address - mapping->start);
	return true;
}

/* Check that @address is in a shared mapping, and set the region's key for it if /proc tells. */
int ml_data_identify(struct marklock_region *region, const void *address)
{
	struct data data = { .address = (uintptr_t)address };
	int found = ml_read_lines(ML_OWN_MAPS, find_data, &data);

	if (found < 0)
		return 0;
	if (!found || data.address < data.mapping.start || !data.mapping.shared)
		return ml_fail(EINVAL, "the region's data at %p is not in a shared mapping",
			       address);
	region->data_key = data.key % (ML_BYTE_DATA - 2) + 1;
	return 0;
}

/* Check that the @size bytes at @address are mapped, and if /proc tells, are one piece of a file. */
int ml_data_check_mapped(const void *address, u64 size)
{
	uintptr_t start = (uintptr_t)address, lead = start % (uintptr_t)getpagesize();
	struct ml_mapping first, last;
	bool mapped = size <= UINTPTR_MAX - start &&
		      !(msync((void *)(start - lead), (size_t)size + lead, MS_ASYNC) &&
			errno == ENOMEM);

	if (mapped && ml_mapping_at(ML_OWN_MAPS, start, &first) &&
	    ml_mapping_at(ML_OWN_MAPS, start + size - 1, &last))
		mapped = last.shared && last.device == first.device && last.inode == first.inode &&
			 last.start - last.offset == first.start - first.offset;
	if (mapped)
		return 0;
	return ml_fail(EINVAL, "the program's mapping at %p does not span %llu bytes of one file",
		       address, size);
}

/* Check that the file which is mapped at @address has @size bytes from there on. */
int ml_data_check_backed(const void *address, u64 size)
{
	u64 word;

	if (ml_peek((const char *)address + (size - 1) / sizeof(word) * sizeof(word), &word) !=
	    EFAULT)
		return 0;
	return ml_fail(EINVAL,
		       "the file that is mapped at %p ends before %llu bytes; extend it first",
		       address, size);
}

struct rivals {
	u64 byte;
	char first_file[48]; /* that has a lock on that byte */
	char data_file[48];
};

/* 1: OFDLCK ADVISORY READ -1 major:minor:inode start end */
static bool shows_rival(char *line, void *arg)
{
	struct rivals *rivals = arg;
	char file[48], start[24];
	u64 byte;

	if (sscanf(line, "%*s OFDLCK %*s %*s %*s %47s %23s", file, start) != 2)
		return false;
	byte = strtoull(start, NULL, 10);
	/* The data is in the file of a region. */
	if (byte == ML_BYTE_USERS)
		return !strcmp(file, rivals->data_file);
	if (byte != rivals->byte)
		return false;
	if (!*rivals->first_file)
		memcpy(rivals->first_file, file, sizeof(file));
	return strcmp(file, rivals->first_file);
}

/*
 * For a first opener, which has locked its own byte by now: EEXIST if another region has the data
 * at @address. Of two that come at once, at least one sees the other.
 */
int ml_data_check_unused(const struct marklock_region *region, const void *address)
{
	struct rivals rivals = { .byte = ML_BYTE_DATA + region->data_key };
	struct ml_mapping mapping;

	if (!region->data_key || !ml_mapping_at(ML_OWN_MAPS, (uintptr_t)address, &mapping))
		return 0;
	snprintf(rivals.data_file, sizeof(rivals.data_file), "%02x:%02x:%llu",
		 (u32)(mapping.device >> 32), (u32)mapping.device, mapping.inode);
	if (ml_read_lines("/proc/locks", shows_rival, &rivals) <= 0)
		return 0;
	return ml_fail(
		EEXIST,
		"the data at %p is in use through another region file, which may have been deleted or renamed",
		address);
}
