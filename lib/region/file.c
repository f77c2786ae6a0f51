// SPDX-License-Identifier: MIT
/* A region's file: making it, checking it and giving it room. One that fails a check is not written. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "domain/class.h"
#include "region/filelock.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

#define DEFAULT_THREADS 4096
#define DEFAULT_HOLDS	(1U << 18)
#define DEFAULT_CLASSES 1024
#define REGION_NAMES	4096
#define MAX_HOLDS	(1U << (MARKLOCK_SPILL_BITS + 2 * (ML_MAX_SPILL_LEVELS - 1)))
#define MAX_DATA_SIZE	min_u64(1ULL << 46, PTRDIFF_MAX)

/* The lengths that a file takes in turn, beyond what it needs. */
#define NR_LENGTHS 65536U

#define MAX_HUGE_PAGE (1U << 30)

/* All of the header that must be read before the file can be trusted to be long enough. */
struct preamble {
	struct marklock_format format;
	u32 phase;
	u32 backend;
};

int ml_size_check(u64 size)
{
	if (size > MAX_DATA_SIZE)
		return ml_fail(EFBIG, "a region can have at most %llu bytes", MAX_DATA_SIZE);
	return 0;
}

/* Refuse options that no region can have. */
int ml_options_check(const struct marklock_region_options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(options->reserved); i++) {
		if (options->reserved[i])
			return ml_fail(EINVAL,
				       "the options set a field that this library does not know");
	}
	if (ml_size_check(options->size) || ml_size_check(options->max_size))
		return EFBIG;
	if (options->max_size && options->max_size < options->size)
		return ml_fail(EINVAL, "max_size is %zu, which is less than the size of %zu",
			       options->max_size, options->size);
	if (options->data && (!options->size || (uintptr_t)options->data % sizeof(marklock_t)))
		return ml_fail(EINVAL, "the program's own mapping needs a size, and 8-alignment");
	if (options->mode & ~0666U)
		return ml_fail(EINVAL, "mode %#o has more than read and write bits", options->mode);
	if (options->max_threads > ML_MAX_THREADS)
		return ml_fail(EINVAL, "max_threads can be at most %u", ML_MAX_THREADS);
	if (options->max_holds > MAX_HOLDS)
		return ml_fail(EINVAL, "max_holds can be at most %u", MAX_HOLDS);
	if (options->max_classes > ML_MAX_CLASSES - ML_NR_BUILTIN_CLASSES)
		return ml_fail(EINVAL, "max_classes can be at most %u",
			       ML_MAX_CLASSES - ML_NR_BUILTIN_CLASSES);
	return 0;
}

static int allocate(int fd, u64 start, u64 end)
{
	int err;

	/* Not posix_fallocate(), which may write over what others are storing. */
	do
		err = fallocate(fd, 0, (off_t)start, (off_t)(end - start));
	while (err && errno == EINTR);
	return err && errno != EOPNOTSUPP ? ml_file_failed("find room for", "the region") : 0;
}

/* The file is sparse. Asking first turns a full disk into an error, and not a signal. */
int ml_file_allocate(const struct ml_domain *domain, u64 start, u64 end)
{
	u64 first = start - start % (u64)getpagesize();
	int fd = ml_filelock_fd(domain->region);
	ML_SAVE_ERRNO_NO_CANCEL;

	if (fd >= 0)
		return allocate(fd, first, end);
	if (madvise(ml_address(domain, first), (size_t)(end - first), MADV_POPULATE_WRITE) &&
	    (errno == EFAULT || errno == ENOMEM))
		return ml_fail(ENOSPC, "cannot find room for the region");
	return 0;
}

int ml_file_commit(const struct ml_domain *domain, const void *start, size_t size)
{
	return ml_file_allocate(domain, ml_offset(domain, start), ml_offset(domain, start) + size);
}

u32 ml_format_checksum(const struct marklock_format *format)
{
	return ml_hash_bytes(format, offsetof(struct marklock_format, checksum));
}

static struct marklock_format format_for(const struct marklock_region_options *options,
					 size_t huge_page)
{
	struct marklock_format format = {
		.version = MARKLOCK_FORMAT_VERSION,
		.flags = options->data ? MARKLOCK_FORMAT_EXTERNAL : 0,
		.data_size = options->size,
		.max_threads = options->max_threads ?: DEFAULT_THREADS,
		.max_classes = (options->max_classes ?: DEFAULT_CLASSES) + ML_NR_BUILTIN_CLASSES,
		.max_names = REGION_NAMES,
		.stamp = ml_stamp_new(),
	};

	if (huge_page)
		format.flags |= (u32)__builtin_ctzl(huge_page) << MARKLOCK_FORMAT_PAGE_SHIFT;
	memcpy(format.magic, MARKLOCK_MAGIC, sizeof(format.magic));
	/* The last level alone has that many records, so the table never gets near to full. */
	while (1U << (MARKLOCK_SPILL_BITS + 2 * format.spill_levels++) <
	       (options->max_holds ?: DEFAULT_HOLDS))
		;
	format.checksum = ml_format_checksum(&format);
	return format;
}

/* It has its greatest size from the start, so that growth and ml_file_change_length() never race. */
static u64 file_size(const struct marklock_format *format, u64 capacity)
{
	return ml_domain_size(format) +
	       (format->flags & MARKLOCK_FORMAT_EXTERNAL ? 0 : ml_whole_pages(format, capacity));
}

/* Beyond its limit for a file's length, the process would get SIGXFSZ. */
static bool length_allowed(u64 length)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) || length <= limit.rlim_cur;
}

static int check_length(const char *path, u64 length)
{
	if (length_allowed(length))
		return 0;
	return ml_fail(EFBIG, "%s would have %llu bytes, which is beyond RLIMIT_FSIZE", path,
		       length);
}

/* For a sole user: make the file long enough for @capacity, also on the disk. */
int ml_file_extend(struct marklock_region *region, u64 capacity)
{
	u64 length = file_size(&region->domain.format, capacity);
	int err = check_length("the region", length);
	struct stat status;

	/* A length that it had before would let an old checkpoint back in. */
	if (!err && (fstat(region->fd, &status) ||
		     ((u64)status.st_size < length && ftruncate(region->fd, (off_t)length)) ||
		     fdatasync(region->fd)))
		return ml_file_failed("extend", "the region");
	return err;
}

/*
 * Give the file a length that it has not had lately. CRIU then refuses to restore a checkpoint from
 * before, whose threads would go on with locks and slots that are no longer theirs.
 */
void ml_file_change_length(const struct ml_domain *domain)
{
	u32 count = __atomic_fetch_add(&domain->header->nr_departures, 1, __ATOMIC_RELAXED);
	/* A sole user may have overlooked this process, whose capacity is then not the file's. */
	u64 capacity = ml_size_unseal(load_relaxed(&domain->header->max_size), domain->capacity);
	u64 length = file_size(&domain->format, capacity) +
		     (1 + count % NR_LENGTHS) * ml_format_page(&domain->format);
	int fd = ml_filelock_fd(domain->region);
	ML_SAVE_ERRNO_NO_CANCEL;

	if (fd >= 0 && length_allowed(length))
		(void)!ftruncate(fd, (off_t)length);
}

static bool within(u64 value, u64 min, u64 max)
{
	return value >= min && value <= max;
}

static bool format_sound(const struct marklock_format *format)
{
	return format->version && format->checksum == ml_format_checksum(format) &&
	       !(format->flags & ~(MARKLOCK_FORMAT_EXTERNAL | MARKLOCK_FORMAT_PAGE_MASK)) &&
	       (ml_format_page(format) == 1 ||
		within(ml_format_page(format), MARKLOCK_PART_ALIGN, MAX_HUGE_PAGE)) &&
	       within(format->data_size, 1, MAX_DATA_SIZE) &&
	       within(format->max_threads, 1, ML_MAX_THREADS) &&
	       within(format->max_classes, ML_NR_BUILTIN_CLASSES, ML_MAX_CLASSES) &&
	       within(format->max_names, 1, ML_MAX_NAMES) &&
	       within(format->spill_levels, 1, ML_MAX_SPILL_LEVELS) &&
	       format->stamp <= MARKLOCK_FIELD_MAX(MARKLOCK_STAMP_BITS);
}

static bool phase_known(u32 phase)
{
	return phase == MARKLOCK_PHASE_MAKING || phase == MARKLOCK_PHASE_NEW ||
	       phase == MARKLOCK_PHASE_OPEN || phase == MARKLOCK_PHASE_CLOSED ||
	       phase == MARKLOCK_PHASE_LEFT;
}

static int damaged(const char *path)
{
	return ml_fail(EBADMSG, "%s has a damaged header", path);
}

static bool size_sound(u64 sealed)
{
	return !sealed || ml_size_unseal(sealed, 0);
}

/* See write_preamble(). */
static off_t unwritten_length(const struct marklock_region *region)
{
	return region->huge_page ? (off_t)region->huge_page + 1 : 0;
}

/* An empty file comes back as one that is being made. */
static int read_preamble(const struct marklock_region *region, const char *path,
			 struct preamble *preamble)
{
	const struct marklock_format *format = &preamble->format;
	struct stat status;
	ssize_t length = 0;

	*preamble = (struct preamble){ .phase = MARKLOCK_PHASE_MAKING };
	if (fstat(region->fd, &status) ||
	    (status.st_size != unwritten_length(region) &&
	     (length = pread(region->fd, preamble, sizeof(*preamble), 0)) < 0))
		return ml_file_failed("read", path);
	if (!length)
		return 0;

	if (memcmp(format->magic, MARKLOCK_MAGIC, sizeof(format->magic)) != 0)
		return ml_fail(EINVAL, "%s is not a marklock region", path);
	if (format->version > MARKLOCK_FORMAT_VERSION)
		return ml_fail(EPROTONOSUPPORT, "%s has format %u, and this library reads up to %u",
			       path, format->version, MARKLOCK_FORMAT_VERSION);
	if (length < (ssize_t)sizeof(*preamble) || !format_sound(format) ||
	    !phase_known(preamble->phase) || preamble->backend > MARKLOCK_BACKEND_MODULE)
		return damaged(path);
	if (region->huge_page && region->huge_page != ml_format_page(format))
		return ml_fail(EINVAL, "%s was not made for pages of %zu bytes", path,
			       region->huge_page);
	return 0;
}

/* Learn how much data the file has room for. A sole user extends it before it says so. */
static int read_capacity(struct marklock_region *region, const char *path)
{
	struct ml_domain *domain = &region->domain;
	struct stat status;
	u64 sealed = 0, length;

	if ((domain->format.version > 1 && pread(region->fd, &sealed, sizeof(sealed),
						 offsetof(struct marklock_header, max_size)) < 0) ||
	    fstat(region->fd, &status))
		return ml_file_failed("read", path);
	if (!size_sound(sealed))
		return damaged(path);

	domain->capacity = ml_size_unseal(sealed, domain->format.data_size);
	length = file_size(&domain->format, domain->capacity);
	if ((u64)status.st_size < length)
		return ml_fail(EBADMSG, "%s is truncated: it has %lld of %llu bytes", path,
			       (long long)status.st_size, length);
	if (domain->capacity > MAX_DATA_SIZE)
		return ml_fail(ENOMEM, "%s has a max_size of %llu, which this process cannot map",
			       path, domain->capacity);
	return 0;
}

/* The program's own mapping must span all that other users can grow the data to. */
static int check_span(const struct ml_domain *domain, const char *path,
		      const struct marklock_region_options *options)
{
	if (!options->data || domain->capacity == domain->format.data_size)
		return 0;
	if ((options->max_size ?: options->size) < domain->capacity)
		return ml_fail(EINVAL,
			       "%s can grow to %llu bytes; map as many, and give that as max_size",
			       path, domain->capacity);
	return ml_data_check_mapped(options->data, domain->capacity);
}

/* Refuse a region that is not what @options describe, and that ml_region_fit() cannot make so. */
int ml_file_matches(const struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options)
{
	const struct ml_domain *domain = &region->domain;
	const struct marklock_format *format = &domain->format;

	if (options->size && options->size != format->data_size &&
	    domain->capacity == format->data_size && options->max_size <= format->data_size)
		return ml_fail(EINVAL, "%s has %llu bytes of data, not %zu", path,
			       format->data_size, options->size);
	if (options->size > domain->capacity && !options->max_size)
		return ml_fail(EINVAL, "%s has room for %llu bytes of data, not %zu", path,
			       domain->capacity, options->size);
	/* An inspector that lacks the program's mapping can still read the tables. */
	if (!options->data != !(format->flags & MARKLOCK_FORMAT_EXTERNAL) &&
	    (options->data || !options->read_only))
		return ml_fail(EINVAL, "%s is %s region over a mapping of the program's own", path,
			       options->data ? "not a" : "a");
	return check_span(domain, path, options);
}

/*
 * Into an empty file. hugetlbfs has no write(2), and a death between mapping a page and storing to it
 * would leave zeros, which are foreign. So until then the file has a length that only fallocate(2)
 * can give it there, and that counts as empty.
 */
static int write_preamble(struct marklock_region *region, const char *path,
			  const struct preamble *preamble)
{
	void *page;
	int err;

	errno = ENOSPC;
	if (!region->huge_page)
		return pwrite(region->fd, preamble, sizeof(*preamble), 0) == sizeof(*preamble) ?
			       0 :
			       ml_file_failed("write", path);

	err = allocate(region->fd, 0, (u64)unwritten_length(region));
	if (err)
		return err;
	page = ml_map_part(region, 0, region->huge_page, 0);
	if (!page)
		return ml_file_failed("map", path);
	memcpy(page, preamble, sizeof(*preamble));
	munmap(page, region->huge_page);
	return 0;
}

/* The header goes first, so that whoever finds the work half done knows it for ours. */
static int make(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options)
{
	const struct preamble preamble = { format_for(options, region->huge_page),
					   MARKLOCK_PHASE_MAKING, MARKLOCK_BACKEND_NONE };
	struct ml_domain *domain = &region->domain;
	u64 length;
	int err;

	domain->format = preamble.format;
	domain->capacity = options->max_size ?: options->size;
	length = file_size(&domain->format, domain->capacity);
	if (!format_sound(&domain->format))
		return ml_fail(EOPNOTSUPP, "%s has pages of %zu bytes, which a region cannot have",
			       path, region->huge_page);
	err = check_length(path, length) ?: check_span(domain, path, options);
	if (err)
		return err;

	err = ftruncate(region->fd, 0) ? ml_file_failed("write", path) :
					 write_preamble(region, path, &preamble);
	if (!err && ftruncate(region->fd, (off_t)length))
		err = ml_file_failed("write", path);
	if (!err)
		err = ml_map_region(region, path, options->data, options->size);
	/* Even to read a hole takes a huge page, and those run out. So there the tables have none. */
	if (!err && (region->huge_page || !options->data))
		err = allocate(region->fd, region->huge_page ? 0 : domain->data_offset,
			       file_size(&domain->format, options->size));
	if (!err)
		err = ml_domain_populate(domain);
	if (err)
		return ftruncate(region->fd, 0) ? ml_file_failed("empty", path) : err;

	if (domain->capacity > options->size)
		domain->header->max_size = ml_size_seal(domain->capacity);
	/* A death must not leave the phase without the rest. Pairs with the next opener's gate. */
	store_release(&domain->header->phase, MARKLOCK_PHASE_NEW);
	return 0;
}

static int check_header(const struct ml_domain *domain, const char *path)
{
	if (domain->header->features)
		return ml_fail(EPROTONOSUPPORT, "%s has features %#x, which this library lacks",
			       path, domain->header->features);
	if (domain->format.version > 1 && !size_sound(load_relaxed(&domain->header->size)))
		return damaged(path);
	return 0;
}

/* Check the file and map it. An opener that is @alone makes it first if it has to. */
int ml_file_map(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options, bool alone)
{
	struct preamble preamble;
	int err = read_preamble(region, path, &preamble);

	if (!err && alone && preamble.format.version < MARKLOCK_FORMAT_VERSION)
		err = ml_format1_exclude(region, path) ?: read_preamble(region, path, &preamble);
	if (err)
		return err;
	if (preamble.phase == MARKLOCK_PHASE_MAKING) {
		if (alone && options->size)
			return make(region, path, options);
		return ml_fail(ENOENT, "%s has not been made into a region yet", path);
	}

	region->domain.format = preamble.format;
	err = read_capacity(region, path) ?: ml_file_matches(region, path, options);
	if (!err)
		err = ml_map_region(region, path, options->data, 0);
	return err ?: check_header(&region->domain, path);
}
