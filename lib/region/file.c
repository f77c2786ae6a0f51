// SPDX-License-Identifier: MIT
/* A region's file: making it, checking it and mapping it. One that fails a check is not written. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "domain/class.h"
#include "region/region.h"

#define DEFAULT_MODE	0600
#define DEFAULT_THREADS 4096
#define DEFAULT_HOLDS	(1U << 18)
#define DEFAULT_CLASSES 1024
#define REGION_NAMES	4096
#define MAX_HOLDS	(1U << (MARKLOCK_SPILL_BITS + 2 * (ML_MAX_SPILL_LEVELS - 1)))
#define MAX_DATA_SIZE	min_u64(1ULL << 46, PTRDIFF_MAX)

/* All of the header that must be read before the file can be trusted to be long enough. */
struct preamble {
	struct marklock_format format;
	u32 phase;
	u32 backend;
};

static int failed(const char *what, const char *path)
{
	int err = errno;

	return ml_fail(err, "cannot %s %s: %s", what, path, strerror(err));
}

bool ml_file_is(const struct marklock_region *region, int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_dev == region->device &&
	       status.st_ino == region->inode;
}

static int check_options(const struct marklock_region_options *options)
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

static int open_path(const char *path, const struct marklock_region_options *options)
{
	int flags = O_CLOEXEC | O_NOCTTY | O_NONBLOCK | (options->read_only ? O_RDONLY : O_RDWR);
	int fd;

	if (options->read_only || !options->size)
		return open(path, flags);

	fd = open(path, flags | O_CREAT | O_EXCL, DEFAULT_MODE);
	if (fd >= 0)
		fchmod(fd, options->mode ?: DEFAULT_MODE);
	else if (errno == EEXIST)
		fd = open(path, flags);
	return fd;
}

int ml_file_open(struct marklock_region *region, const char *path,
		 const struct marklock_region_options *options)
{
	struct stat status;
	int err = check_options(options);

	if (err)
		return err;
	region->fd = path ? open_path(path, options) : memfd_create("marklock", MFD_CLOEXEC);
	if (region->fd < 0 || fstat(region->fd, &status))
		return failed("open", path ?: "a region");

	region->device = status.st_dev;
	region->inode = status.st_ino;
	if (!S_ISREG(status.st_mode))
		return ml_fail(EINVAL, "%s is not a regular file", path);
	return 0;
}

int ml_file_allocate(const struct marklock_region *region, u64 offset, u64 size)
{
	u64 page = (u64)getpagesize();
	u64 start = offset / page * page;
	u64 end = offset + size;
	int err;

	/* The program has closed the descriptor; the store will have to take its chance. */
	if (!ml_file_is(region, region->fd))
		return 0;
	if (offset < region->domain.data_offset)
		end = (end + page - 1) / page * page;

	/* Not posix_fallocate(), which may write over what others are storing. */
	do
		err = fallocate(region->fd, 0, (off_t)start, (off_t)(end - start));
	while (err && errno == EINTR);
	return err && errno != EOPNOTSUPP ? failed("find room for", "the region") : 0;
}

static u32 checksum(const struct marklock_format *format)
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
	format.checksum = checksum(&format);
	return format;
}

static u64 file_size(const struct marklock_format *format)
{
	return ml_domain_size(format) +
	       (format->flags & MARKLOCK_FORMAT_EXTERNAL ? 0 : format->data_size);
}

static bool within(u64 value, u64 min, u64 max)
{
	return value >= min && value <= max;
}

static bool format_sound(const struct marklock_format *format)
{
	return format->version && format->checksum == checksum(format) &&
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
		return failed("read", path);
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

static int map(struct marklock_region *region, const char *path,
	       const struct marklock_region_options *options)
{
	struct ml_domain *domain = &region->domain;
	int protection = PROT_READ | (region->read_only ? 0 : PROT_WRITE);
	void *base, *data = options->data;

	domain->data_offset = ml_domain_size(&domain->format);
	base = mmap(NULL, (size_t)domain->data_offset, protection, MAP_SHARED, region->fd, 0);
	if (base == MAP_FAILED)
		return failed("map", path);
	ml_domain_place(domain, base);

	if (!data && !(domain->format.flags & MARKLOCK_FORMAT_EXTERNAL))
		data = mmap(NULL, (size_t)domain->format.data_size, protection, MAP_SHARED,
			    region->fd, (off_t)domain->data_offset);
	if (data == MAP_FAILED)
		return failed("map", path);
	region->data = data;
	domain->origin = (uintptr_t)data - (uintptr_t)domain->data_offset;
	return 0;
}

void ml_file_unmap_data(struct marklock_region *region)
{
	if (region->data && !(region->domain.format.flags & MARKLOCK_FORMAT_EXTERNAL))
		munmap(region->data, (size_t)region->domain.format.data_size);
	region->data = NULL;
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
	errno = ENOSPC;
	if (ftruncate(region->fd, 0) ||
	    pwrite(region->fd, &preamble, sizeof(preamble), 0) != sizeof(preamble) ||
	    ftruncate(region->fd, (off_t)file_size(&domain->format)))
		err = failed("write", path);
	if (!err)
		err = map(region, path, options);
	if (!err && !options->data)
		err = ml_file_allocate(region, domain->data_offset, options->size);
	if (!err)
		err = ml_domain_populate(domain);

	if (!err)
		domain->header->phase = MARKLOCK_PHASE_NEW;
	else if (ftruncate(region->fd, 0))
		return failed("empty", path);
	return err;
}

int ml_file_map(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options, bool alone)
{
	struct preamble preamble;
	int err = read_preamble(region->fd, path, &preamble);

	if (err)
		return err;
	if (preamble.phase == MARKLOCK_PHASE_MAKING) {
		if (alone && options->size)
			return make(region, path, options);
		return ml_fail(ENOENT, "%s has not been made into a region yet", path);
	}

	region->domain.format = preamble.format;
	return ml_file_matches(region, path, options) ?: map(region, path, options);
}
