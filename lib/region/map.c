// SPDX-License-Identifier: MIT
/* The library's mappings of a region's file: one of the tables, and one of the data. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/fd.h"
#include "region/filelock.h"

/*
 * After mlockall(MCL_FUTURE), a mapping counts against RLIMIT_MEMLOCK and is filled at once. One that
 * is sized for the limits is mostly holes, so it grows out of a page that is not locked.
 */
static void *map_unlocked(size_t size, int protection, int flags, int fd, off_t offset)
{
	void *page = mmap(NULL, 1, protection, flags, fd, offset), *whole;

	if (page == MAP_FAILED)
		return page;
	munlock(page, 1);
	whole = mremap(page, 1, size, MREMAP_MAYMOVE);
	if (whole != MAP_FAILED)
		return whole;
	munmap(page, 1);
	return mmap(NULL, size, protection, flags, fd, offset);
}

static void *map_through(const struct marklock_region *region, int fd, off_t offset, size_t size,
			 size_t in_use)
{
	int protection = PROT_READ | (region->domain.read_only ? 0 : PROT_WRITE);
	void *start;

	/* Huge pages are never locked. Their holes would each keep one from the pool. */
	if (region->huge_page)
		return mmap(NULL, size, protection, MAP_SHARED | MAP_NORESERVE, fd, offset);
	if (in_use == size)
		return mmap(NULL, size, protection, MAP_SHARED, fd, offset);

	start = map_unlocked(size, protection, MAP_SHARED, fd, offset);
	if (start == MAP_FAILED || !in_use ||
	    mmap(start, in_use, protection, MAP_SHARED | MAP_FIXED, fd, offset) != MAP_FAILED)
		return start;
	munmap(start, size);
	return MAP_FAILED;
}

/*
 * Map @length bytes of the file, of which mlockall(2) is to count the first @in_use. Returns NULL, with
 * errno, on failure. This may drop the process's ACTIVE lock.
 */
void *ml_map_part(struct marklock_region *region, u64 offset, u64 length, u64 in_use)
{
	/* Children inherit the mapping, which must not keep this process's file locks alive. */
	int fd = region->domain.read_only ? -1 : ml_path_reopen(region);
	void *start = map_through(region, fd < 0 ? ml_filelock_fd(region) : fd, (off_t)offset,
				  (size_t)ml_whole_pages(&region->domain.format, length),
				  (size_t)ml_whole_pages(&region->domain.format, in_use));

	if (fd >= 0)
		ml_close(fd);
	return start == MAP_FAILED ? NULL : start;
}

void ml_unmap_part(const struct marklock_region *region, void *start, u64 size)
{
	munmap(start, (size_t)ml_whole_pages(&region->domain.format, size));
}

/* Map the tables, and unless the data is the program's @data, that too. A new one has @size bytes. */
int ml_map_region(struct marklock_region *region, const char *path, void *data, u64 size)
{
	struct ml_domain *domain = &region->domain;
	void *tables;

	domain->data_offset = ml_domain_size(&domain->format);
	tables = ml_map_part(region, 0, domain->data_offset, 0);
	if (!tables)
		return ml_file_failed("map", path);
	ml_domain_place(domain, tables);

	if (region->huge_page && !domain->read_only) {
		region->spare_tables = ml_map_part(region, 0, domain->data_offset, 0);
		if (!region->spare_tables)
			return ml_file_failed("map", path);
	}
	if (!ml_data_is_external(domain)) {
		data = ml_map_part(region, domain->data_offset, domain->capacity,
				   size ?: ml_data_size(domain));
		if (!data)
			return ml_fail(errno, "cannot map the %llu bytes that %s has room for: %s",
				       domain->capacity, path, strerror(errno));
	}
	region->data = data;
	domain->origin = (uintptr_t)data - (uintptr_t)domain->data_offset;
	return 0;
}

static void *take_spare_tables(struct marklock_region *region)
{
	/* A forked child must not unmap them again. */
	return __atomic_exchange_n(&region->spare_tables, NULL, __ATOMIC_RELAXED);
}

/* A second mapping of the tables, or NULL. It needs no descriptor. mremap(2) refuses huge pages. */
static void *map_tables_again(const struct ml_domain *domain)
{
	void *tables;

	if (domain->region->huge_page)
		return take_spare_tables(domain->region);
	tables = mremap(domain->header, 0, (size_t)domain->data_offset, MREMAP_MAYMOVE);
	return tables == MAP_FAILED ? NULL : tables;
}

/*
 * Put memory that is not the file's in the place of the tables, and give @alias a new mapping of
 * those. This is for a closed region whose idle threads are still members: one may be on its way
 * out of an exit, about to read its slot. If it fails, @alias stays as it is.
 */
void ml_file_detach_tables(struct ml_domain *domain, struct ml_domain *alias)
{
	size_t size = (size_t)domain->data_offset;
	void *tables = map_tables_again(domain), *blank;

	if (!tables)
		return;
	ml_domain_place(alias, tables);
	blank = map_unlocked(size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (blank != MAP_FAILED &&
	    mremap(blank, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, domain->header) == MAP_FAILED)
		munmap(blank, size);
}

/* Unmap all but the tables that the region's members use. */
void ml_file_unmap_data(struct marklock_region *region)
{
	void *data = region->data, *spare = take_spare_tables(region);

	if (spare)
		ml_unmap_part(region, spare, region->domain.data_offset);
	/* A forked child must not unmap it again. */
	store_relaxed(&region->data, NULL);
	if (data && !ml_data_is_external(&region->domain))
		ml_unmap_part(region, data, region->domain.capacity);
}
