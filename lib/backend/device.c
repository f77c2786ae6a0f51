// SPDX-License-Identifier: MIT
/*
 * The process's descriptor for the module. The program may close it at any time and get its number
 * for something else, so each request makes sure that it is still the device. That detaches
 * nobody, and any new descriptor will do.
 */
#include <fcntl.h>

#include "backend/backend.h"
#include "base/fd.h"

/*
 * The flags by which the descriptor is known, at the cost of the cheapest system call. Linux's
 * access mode 3 allows only ioctl(2), so no program has a use for the other three beside it.
 */
#define ONLY_IOCTL (O_WRONLY | O_RDWR)
#define SIGNATURE  (ONLY_IOCTL | O_APPEND | O_NONBLOCK | O_DSYNC)

/* The descriptor, below a count of its replacements: a new one can have the old one's number. */
static u64 device = UINT32_MAX;

static int descriptor_of(u64 entry)
{
	return (int)(u32)entry;
}

static bool is_device(int fd)
{
	long flags = fd < 0 ? -EBADF : ml_syscall(ML_NR_FCNTL, fd, F_GETFL, 0, 0, 0, 0);

	return flags >= 0 && (flags & SIGNATURE) == SIGNATURE;
}

static long request_on(int fd, unsigned long command, void *args)
{
	return ml_syscall(__NR_ioctl, fd, (long)command, (long)args, 0, 0, 0);
}

/* Returns 0 if the module answers on the new descriptor @fd, or an errno. */
static int device_check(int fd)
{
	/* A module that speaks this version refuses it with EINVAL. */
	struct marklock_attach nobody = { .version = MARKLOCK_ABI_VERSION };
	long result;

	/* Under a filter of the program's own, the device is opened only where it is required. */
	if (!(ml_may_call(ML_CALL_FCNTL) && ml_may_call(ML_CALL_IOCTL)) && !ml_sandbox_tightened())
		return EPERM;
	if (!is_device(fd))
		return EPERM;
	result = request_on(fd, MARKLOCK_IOC_ATTACH, &nobody);
	if (result == -EINVAL)
		return 0;
	return result < 0 ? (int)-result : ENOTTY;
}

/* Returns a descriptor in place of the one in @old, which is left alone; or a negative errno. */
static int device_replace(u64 old)
{
	int fd = ml_open(MARKLOCK_DEVICE, SIGNATURE, 0);
	int err, current;

	if (fd < 0)
		return fd;
	err = device_check(fd);
	if (err) {
		ml_close(fd);
		return -err;
	}
	if (cas64(&device, old, ((old >> 32) + 1) << 32 | (u32)fd))
		return fd;

	current = descriptor_of(load_relaxed(&device));
	if (current != fd)
		ml_close(fd);
	return current;
}

/* Make sure that the process has the device open. Returns 0 or an errno. */
int ml_device_open(void)
{
	u64 entry = load_relaxed(&device);
	int fd = is_device(descriptor_of(entry)) ? 0 : device_replace(entry);

	return fd < 0 ? -fd : 0;
}

/* The descriptor, opened again if need be and if no filter might kill for that; or -errno. */
static int device_get(void)
{
	u64 entry = load_relaxed(&device);

	if (likely(is_device(descriptor_of(entry))))
		return descriptor_of(entry);
	return ml_may_call(ML_CALL_IOCTL) ? device_replace(entry) : -EPERM;
}

/* Make an ioctl of the module. Returns its result, or a negative errno. */
long ml_device_request(unsigned long command, void *args)
{
	int fd = descriptor_of(load_relaxed(&device));
	long result;

	/* The frequent requests need no check beforehand, as no other file can give their answer. */
	if (command == MARKLOCK_IOC_PARK || command == MARKLOCK_IOC_WAKE ||
	    command == MARKLOCK_IOC_NOTIFY || command == MARKLOCK_IOC_RAISE) {
		result = request_on(fd, command, args);
		if (likely(ml_device_answered(result)) || is_device(fd))
			return result;
	}

	fd = device_get();
	result = fd < 0 ? fd : request_on(fd, command, args);

	/* Another thread has closed it since the check. */
	if (fd >= 0 && result < 0 && result != -EAGAIN && result != -ETIMEDOUT && !is_device(fd)) {
		fd = device_get();
		result = fd < 0 ? fd : request_on(fd, command, args);
	}
	return result;
}
