// SPDX-License-Identifier: MIT
/* From a path, or a descriptor of the program's, to a file that can be a region. */
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/proc.h"
#include "region/filelock.h"

#define DEFAULT_MODE 0600
#define LINK_SIZE    48

/* Their users may be on other machines, or behind a cache, and so not see the same memory. */
static const struct {
	u32 magic;
	const char *name;
} untrusted[] = {
	{ NFS_SUPER_MAGIC, "NFS" },   { SMB_SUPER_MAGIC, "SMB" },     { 0xff534d42, "SMB" },
	{ 0xfe534d42, "SMB" },	      { V9FS_MAGIC, "9p" },	      { 0x65735546, "FUSE" },
	{ 0x00c36400, "CephFS" },     { AFS_SUPER_MAGIC, "AFS" },     { AFS_FS_MAGIC, "AFS" },
	{ CODA_SUPER_MAGIC, "Coda" }, { OCFS2_SUPER_MAGIC, "OCFS2" }, { 0x01161970, "GFS2" },
	{ 0x0bd00bd0, "Lustre" },     { 0x47504653, "GPFS" },	      { 0x19830326, "BeeGFS" },
	{ 0x20030528, "OrangeFS" },   { 0x786f4256, "vboxsf" },
};

/* There a mapping holds the very description that was mapped. On overlayfs it holds another. */
static const u32 pinning[] = {
	TMPFS_MAGIC,	   RAMFS_MAGIC,	     EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC,
	BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, HUGETLBFS_MAGIC,
};

/* Keep a message such as "cannot @what @path", and return errno. */
int ml_file_failed(const char *what, const char *path)
{
	int err = errno;

	return ml_fail(err, "cannot %s %s: %s", what, path, strerror(err));
}

static int not_regular(const char *name)
{
	return ml_fail(EINVAL, "%s is not a regular file", name);
}

static const char *link_to(int fd, char link[LINK_SIZE])
{
	snprintf(link, LINK_SIZE, ML_PROC_SELF "/fd/%d", fd);
	return link;
}

static int open_flags(bool read_only)
{
	return O_NONBLOCK | (read_only ? O_RDONLY : O_RDWR);
}

/* The name of the file, or "". It only serves to open that again, which can fail in any case. */
void ml_path_absolute(const struct ml_source *source, char path[PATH_MAX])
{
	char link[LINK_SIZE];
	size_t length = 0;

	memset(path, 0, PATH_MAX);
	if (source->fd >= 0)
		(void)!readlink(link_to(source->fd, link), path, PATH_MAX - 1);
	if (source->path && *source->path != '/' && getcwd(path, PATH_MAX - 1))
		length = strlen(path);
	if (source->path)
		snprintf(path + length, PATH_MAX - length, length ? "/%s" : "%s", source->path);
}

/* id parent major:minor root place options... - type source options */
static bool mounts_9p(char *line, void *device)
{
	return strstr(line, " - 9p ") && strstr(line, device);
}

/* 9p reports the type that the file system has on its server, but has no block device. */
static u32 true_type(const struct statfs *file_system, const struct stat *status)
{
	u32 type = (u32)file_system->f_type;
	char device[24];

	if (major(status->st_dev))
		return type;
	if (type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == F2FS_SUPER_MAGIC)
		return V9FS_MAGIC;
	snprintf(device, sizeof(device), " 0:%u /", minor(status->st_dev));
	return ml_read_lines(ML_PROC_SELF "/mountinfo", mounts_9p, device) > 0 ? V9FS_MAGIC : type;
}

static int check_file_system(u32 type, const char *path)
{
	for (size_t i = 0; i < ARRAY_SIZE(untrusted); i++) {
		if (untrusted[i].magic == type)
			return ml_fail(
				EOPNOTSUPP,
				"%s is on %s, whose file locks and mappings cannot be trusted; use a local file system, such as /dev/shm",
				path, untrusted[i].name);
	}
	return 0;
}

/* Make an empty file at @path with @mode, whatever the umask. Returns 0 or an errno. */
static int create_named(const char *path, mode_t mode)
{
	int fd = ml_open(path, O_RDWR | O_CREAT | O_EXCL, DEFAULT_MODE);
	int err = fd < 0 ? -fd : fchmod(fd, mode) ? errno : 0;

	if (fd >= 0)
		close(fd);
	return err;
}

/*
 * Likewise, but the file has no name in @directory until it has its mode, and a death leaves nothing
 * behind. False if that failed: it needs /proc, and a file system that has O_TMPFILE.
 */
static bool create_unnamed(const char *directory, const char *path, mode_t mode)
{
	int fd = ml_open(directory, O_RDWR | O_TMPFILE, DEFAULT_MODE);
	char link[LINK_SIZE];
	bool exists;

	if (fd < 0)
		return false;
	link_to(fd, link);
	exists = !fchmod(fd, mode) &&
		 (!linkat(AT_FDCWD, link, AT_FDCWD, path, AT_SYMLINK_FOLLOW) || errno == EEXIST);
	close(fd);
	return exists;
}

/* As create_named(), but the file has the name @draft until it has its mode. */
static int create_as_draft(const char *draft, const char *path, mode_t mode)
{
	int err = create_named(draft, mode) ?: link(draft, path) ? errno : 0;

	unlink(draft);
	return err;
}

/* Make an empty file at @path with @mode, unless another opener just has. Returns 0 or an errno. */
static int create(const char *path, mode_t mode)
{
	const char *slash = strrchr(path, '/');
	int length = slash ? (int)(slash + 1 - path) : 0;
	char directory[PATH_MAX];
	struct statfs file_system;
	struct stat status;
	int err;

	if (snprintf(directory, sizeof(directory), "%.*s.", length, path) >= PATH_MAX - 32)
		return ml_fail(ENAMETOOLONG, "the region's path is too long");
	if (statfs(directory, &file_system) || stat(directory, &status))
		return ml_file_failed("open", path);
	err = check_file_system(true_type(&file_system, &status), path);
	if (err)
		return err;

	/* Other users must not find the file before it has its mode, so it gets its name last. */
	if (!(mode & 077)) {
		err = create_named(path, mode);
	} else if (!create_unnamed(directory, path, mode)) {
		char *draft = directory;

		sprintf(draft + length, ".marklock-%016llx", ml_random());
		err = create_as_draft(draft, path, mode);
	}

	errno = err;
	return err && err != EEXIST ? ml_file_failed("create", path) : 0;
}

static int open_or_create(const char *path, const struct marklock_region_options *options, int *fd)
{
	int flags = open_flags(options->read_only);

	*fd = path ? ml_open(path, flags, 0) : ml_memfd("marklock");
	if (path && *fd == -ENOENT && options->size && !options->read_only) {
		int err = create(path, options->mode ?: DEFAULT_MODE);

		if (err)
			return err;
		*fd = ml_open(path, flags, 0);
	}
	errno = -*fd;
	return *fd < 0 ? ml_file_failed("open", path ?: "a region") : 0;
}

/*
 * File locks belong to a description, and other processes may share that of the program's descriptor.
 * So dup(2) will not do. The new one gets no right that the program's lacks.
 */
static int open_anew(const struct ml_source *source, bool read_only, int *fd)
{
	int flags = fcntl(source->fd, F_GETFL);
	char link[LINK_SIZE];
	struct stat status;

	if (flags < 0 || (flags & O_PATH) || fstat(source->fd, &status))
		return ml_fail(EBADF, "%s is not an open file", source->name);
	if (!S_ISREG(status.st_mode))
		return not_regular(source->name);
	if ((flags & O_ACCMODE) != O_RDWR && (!read_only || (flags & O_ACCMODE) != O_RDONLY))
		return ml_fail(EACCES, "%s is not open for reading%s", source->name,
			       read_only ? "" : " and writing");

	*fd = ml_open(link_to(source->fd, link), open_flags(read_only), 0);
	if (*fd >= 0)
		return 0;
	return ml_fail(*fd == -ENOENT ? EOPNOTSUPP : -*fd,
		       "cannot open %s anew, which needs /proc and access to the file: %s",
		       source->name, strerror(-*fd));
}

/* Open the region's file, and learn where it is. */
int ml_path_open(struct marklock_region *region, const struct ml_source *source,
		 const struct marklock_region_options *options)
{
	struct statfs file_system = { 0 };
	struct stat status = { 0 };
	int fd = -1, err;
	u32 type;

	err = source->fd >= 0 ? open_anew(source, options->read_only, &fd) :
				open_or_create(source->path, options, &fd);
	if (err)
		return err;
	if (fstat(fd, &status) || fstatfs(fd, &file_system))
		err = ml_file_failed("open", source->name);
	else if (!S_ISREG(status.st_mode))
		err = not_regular(source->name);
	type = true_type(&file_system, &status);
	if (!err && !options->read_only)
		err = check_file_system(type, source->name);
	if (err) {
		close(fd);
		return err;
	}

	region->device = status.st_dev;
	region->inode = status.st_ino;
	region->huge_page = type == HUGETLBFS_MAGIC ? (size_t)file_system.f_bsize : 0;
	region->process.place = (struct marklock_place){
		.inode = status.st_ino,
		.device = (u32)status.st_dev,
		.fs_type = type,
	};
	for (size_t i = 0; i < ARRAY_SIZE(pinning); i++)
		region->pins_hold |= pinning[i] == type;
	ml_filelock_adopt(region, fd);
	return 0;
}

static bool is_the_file(const struct marklock_region *region, const struct stat *status)
{
	return status->st_dev == region->device && status->st_ino == region->inode;
}

/* Closing another file would drop the program's POSIX locks on it, so this looks first. */
static int open_if_same(const struct marklock_region *region, const char *path)
{
	struct stat status;
	int fd;

	if (stat(path, &status) || !is_the_file(region, &status))
		return -1;
	fd = ml_open(path, open_flags(region->domain.read_only), 0);
	if (fd < 0 || (!fstat(fd, &status) && is_the_file(region, &status)))
		return fd;
	close(fd);
	return -1;
}

/* A new description of the region's file, even if that has been renamed or deleted; or below 0. */
int ml_path_reopen(const struct marklock_region *region)
{
	int fd = *region->path ? open_if_same(region, region->path) : -1;
	char link[LINK_SIZE];

	if (fd >= 0 || region->fd < 0)
		return fd;
	return open_if_same(region, link_to(region->fd, link));
}
