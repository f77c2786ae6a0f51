// SPDX-License-Identifier: MIT
/* A region's file: making it, checking it and mapping it. One that fails a check is not written. */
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

/* All of the header that must be read before the file can be trusted to be long enough. */
struct preamble {
	struct marklock_format format;
	u32 phase;
	u32 backend;
};

/* Refuse options that no region can have. */
int ml_options_check(const struct marklock_region_options *options)
{
	for (size_t i = 0; i < ARRAY_SIZE(options->reserved); i++) {
		if (options->reserved[i])
			return ml_fail(EINVAL,
				       "the options set a field that this library does not know");
	}
	if (options->size > MAX_DATA_SIZE)
		return ml_fail(EFBIG, "a region can have at most %llu bytes", MAX_DATA_SIZE);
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

/* The tables are sparse. Asking first turns a full disk into an error, and not a signal. */
int ml_file_commit(const struct ml_domain *domain, const void *start, size_t size)
{
	u64 page = (u64)getpagesize();
	u64 first = ml_offset(domain, start) / page * page;
	u64 end = (ml_offset(domain, start) + size + page - 1) / page * page;
	int fd = ml_filelock_fd(domain->region);
	ML_SAVE_ERRNO_NO_CANCEL;

	if (fd >= 0)
		return allocate(fd, first, end);
	if (madvise(ml_address(domain, first), (size_t)(end - first), MADV_POPULATE_WRITE) &&
	    (errno == EFAULT || errno == ENOMEM))
		return ml_fail(ENOSPC, "cannot find room for the region");
	return 0;
}

u32 ml_format_checksum(const struct marklock_format *format)
{
	return ml_hash_bytes(format, offsetof(struct marklock_format, checksum));
}

static struct marklock_format format_for(const struct marklock_region_options *options)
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

	memcpy(format.magic, MARKLOCK_MAGIC, sizeof(format.magic));
	/* The last level alone has that many records, so the table never gets near to full. */
	while (1U << (MARKLOCK_SPILL_BITS + 2 * format.spill_levels++) <
	       (options->max_holds ?: DEFAULT_HOLDS))
		;
	format.checksum = ml_format_checksum(&format);
	return format;
}

static u64 file_size(const struct marklock_format *format)
{
	return ml_domain_size(format) +
	       (format->flags & MARKLOCK_FORMAT_EXTERNAL ? 0 : format->data_size);
}

/* Beyond its limit for a file's length, the process would get SIGXFSZ. */
static bool length_allowed(u64 length)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_FSIZE, &limit) || length <= limit.rlim_cur;
}

/*
 * Give the file a length that it has not had lately. CRIU then refuses to restore a checkpoint from
 * before, whose threads would go on with locks and slots that are no longer theirs.
 */
void ml_file_change_length(const struct ml_domain *domain)
{
	u32 count = __atomic_fetch_add(&domain->header->nr_departures, 1, __ATOMIC_RELAXED);
	u64 length = file_size(&domain->format) + 1 + count % NR_LENGTHS;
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
	       !(format->flags & ~MARKLOCK_FORMAT_EXTERNAL) &&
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
	       phase == MARKLOCK_PHASE_OPEN || phase == MARKLOCK_PHASE_CLOSED;
}

/* An empty file comes back as one that is being made. */
static int read_preamble(int fd, const char *path, struct preamble *preamble)
{
	const struct marklock_format *format = &preamble->format;
	struct stat status;
	ssize_t length;

	*preamble = (struct preamble){ .phase = MARKLOCK_PHASE_MAKING };
	length = pread(fd, preamble, sizeof(*preamble), 0);
	if (length < 0 || fstat(fd, &status))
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
		return ml_fail(EBADMSG, "%s has a damaged header", path);
	if (preamble->phase != MARKLOCK_PHASE_MAKING && (u64)status.st_size < file_size(format))
		return ml_fail(EBADMSG, "%s is truncated: it has %lld of %llu bytes", path,
			       (long long)status.st_size, file_size(format));
	return 0;
}

/* Refuse a region that is not what @options describe. */
int ml_file_matches(const struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options)
{
	const struct marklock_format *format = &region->domain.format;

	if (options->size && options->size != format->data_size)
		return ml_fail(EINVAL, "%s has %llu bytes of data, not %zu", path,
			       format->data_size, options->size);
	/* An inspector that lacks the program's mapping can still read the tables. */
	if (!options->data != !(format->flags & MARKLOCK_FORMAT_EXTERNAL) &&
	    (options->data || !options->read_only))
		return ml_fail(EINVAL, "%s is %s region over a mapping of the program's own", path,
			       options->data ? "not a" : "a");
	return 0;
}

/*
 * After mlockall(MCL_FUTURE), a mapping counts against RLIMIT_MEMLOCK and is filled at once. The
 * tables are sized for the limits and mostly holes, so they grow out of a page that is not locked.
 */
static void *map_unlocked(size_t size, int protection, int flags, int fd)
{
	void *page = mmap(NULL, 1, protection, flags, fd, 0), *tables;

	if (page == MAP_FAILED)
		return page;
	munlock(page, 1);
	tables = mremap(page, 1, size, MREMAP_MAYMOVE);
	if (tables != MAP_FAILED)
		return tables;
	munmap(page, 1);
	return mmap(NULL, size, protection, flags, fd, 0);
}

static int map_through(struct marklock_region *region, int fd, const char *path, void *data)
{
	struct ml_domain *domain = &region->domain;
	int protection = PROT_READ | (domain->read_only ? 0 : PROT_WRITE);
	void *base;

	domain->data_offset = ml_domain_size(&domain->format);
	base = map_unlocked((size_t)domain->data_offset, protection, MAP_SHARED, fd);
	if (base == MAP_FAILED)
		return ml_file_failed("map", path);
	ml_domain_place(domain, base);

	if (!ml_data_is_external(domain))
		data = mmap(NULL, (size_t)domain->format.data_size, protection, MAP_SHARED, fd,
			    (off_t)domain->data_offset);
	if (data == MAP_FAILED)
		return ml_file_failed("map", path);
	region->data = data;
	domain->origin = (uintptr_t)data - (uintptr_t)domain->data_offset;
	return 0;
}

/* Children inherit these mappings, which must not keep this process's file locks alive. */
static int map(struct marklock_region *region, const char *path,
	       const struct marklock_region_options *options)
{
	int fd = region->domain.read_only ? -1 : ml_path_reopen(region);
	int err = map_through(region, fd < 0 ? region->fd : fd, path, options->data);

	if (fd >= 0)
		close(fd);
	return err;
}

/*
 * Put memory that is not the file's in the place of the tables, and give @alias a new mapping of
 * those. This is for a closed region whose idle threads are still members: one may be on its way
 * out of an exit, about to read its slot. If it fails, @alias stays as it is.
 */
void ml_file_detach_tables(struct ml_domain *domain, struct ml_domain *alias)
{
	size_t size = (size_t)domain->data_offset;
	void *tables = mremap(domain->header, 0, size, MREMAP_MAYMOVE), *blank;

	if (tables == MAP_FAILED)
		return;
	ml_domain_place(alias, tables);
	blank = map_unlocked(size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1);
	if (blank != MAP_FAILED &&
	    mremap(blank, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, domain->header) == MAP_FAILED)
		munmap(blank, size);
}

void ml_file_unmap_data(struct marklock_region *region)
{
	void *data = region->data;

	/* A forked child must not unmap it again. */
	store_relaxed(&region->data, NULL);
	if (data && !ml_data_is_external(&region->domain))
		munmap(data, (size_t)region->domain.format.data_size);
}

/* The header goes first, so that whoever finds the work half done knows it for ours. */
static int make(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options)
{
	const struct preamble preamble = { format_for(options), MARKLOCK_PHASE_MAKING,
					   MARKLOCK_BACKEND_NONE };
	struct ml_domain *domain = &region->domain;
	int err = 0;

	domain->format = preamble.format;
	if (!length_allowed(file_size(&domain->format)))
		return ml_fail(EFBIG, "%s would have %llu bytes, which is beyond RLIMIT_FSIZE",
			       path, file_size(&domain->format));
	errno = ENOSPC;
	if (ftruncate(region->fd, 0) ||
	    pwrite(region->fd, &preamble, sizeof(preamble), 0) != sizeof(preamble) ||
	    ftruncate(region->fd, (off_t)file_size(&domain->format)))
		err = ml_file_failed("write", path);
	if (!err)
		err = map(region, path, options);
	if (!err && !options->data)
		err = allocate(region->fd, domain->data_offset, file_size(&domain->format));
	if (!err)
		err = ml_domain_populate(domain);

	if (!err)
		domain->header->phase = MARKLOCK_PHASE_NEW;
	else if (ftruncate(region->fd, 0))
		return ml_file_failed("empty", path);
	return err;
}

/* Check the file and map it. An opener that is @alone makes it first if it has to. */
int ml_file_map(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options, bool alone)
{
	struct preamble preamble;
	int err = read_preamble(region->fd, path, &preamble);

	if (!err && alone && preamble.format.version < MARKLOCK_FORMAT_VERSION)
		err = ml_format1_exclude(region, path) ?:
							 read_preamble(region->fd, path, &preamble);
	if (err)
		return err;
	if (preamble.phase == MARKLOCK_PHASE_MAKING) {
		if (alone && options->size)
			return make(region, path, options);
		return ml_fail(ENOENT, "%s has not been made into a region yet", path);
	}

	region->domain.format = preamble.format;
	err = ml_file_matches(region, path, options) ?: map(region, path, options);
	if (!err && region->domain.header->features)
		return ml_fail(EPROTONOSUPPORT, "%s has features %#x, which this library lacks",
			       path, region->domain.header->features);
	return err;
}
