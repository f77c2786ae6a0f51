// SPDX-License-Identifier: GPL-2.0
/* Regions that are opened by a descriptor. */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "support/actor.h"
#include "support/errors.h"
#include "support/host.h"

#define PATH "/dev/shm/region"
#define SIZE 4096

static const struct marklock_region_options making = { .size = SIZE, .max_size = 2 * (size_t)SIZE };
static const struct marklock_region_options joining;
static const struct marklock_region_options inspecting = { .read_only = true };

static marklock_region_t *region;

static int new_memfd(void)
{
	int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	require(fd >= 0);
	return fd;
}

/* Send @fd, or receive one if that is -1. */
static int pass(int socket, int fd)
{
	char byte = 0, room[CMSG_SPACE(sizeof(fd))] __attribute__((aligned(8))) = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &byte, 1 },
				  .msg_iovlen = 1,
				  .msg_control = room,
				  .msg_controllen = sizeof(room) };
	struct cmsghdr *header = (struct cmsghdr *)room;

	header->cmsg_len = CMSG_LEN(sizeof(fd));
	header->cmsg_level = SOL_SOCKET;
	header->cmsg_type = SCM_RIGHTS;
	memcpy(CMSG_DATA(header), &fd, sizeof(fd));
	require((fd < 0 ? recvmsg(socket, &message, 0) : sendmsg(socket, &message, 0)) == 1);
	memcpy(&fd, CMSG_DATA(header), sizeof(fd));
	return fd;
}

static void make_hold_and_send(void *socket)
{
	int fd = new_memfd();

	require(!marklock_region_open_fd(fd, &making, &region));
	require(!marklock_enter(marklock_region_data(region)));
	pass(*(int *)socket, fd);
	close_descriptors();
}

static int must_not_run(marklock_region_t *opening UNUSED, enum marklock_opening how UNUSED,
			void *arg UNUSED)
{
	return EPROTO;
}

TEST(a_memfd_is_passed_over_a_socket)
{
	const struct marklock_region_options second = { .first_open = must_not_run };
	pid_t holder;
	int ends[2], fd;

	ASSERT_EQ(0, socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends));
	holder = process_start(make_hold_and_send, &ends[0]);
	fd = pass(ends[1], -1);
	ASSERT_EQ(0, marklock_region_open_fd(fd, &second, &region));
	ASSERT_EQ(0, close(fd));

	EXPECT_EQ(SIZE, marklock_region_size(region));
	EXPECT_EQ(EBUSY, marklock_try_enter(marklock_region_data(region)));
	EXPECT_EQ(EBUSY, marklock_region_resize(region, 3 * (size_t)SIZE));
	process_kill(holder);
	inherit(marklock_region_data(region));
	EXPECT_EQ(0, marklock_region_resize(region, 3 * (size_t)SIZE));
}

TEST(the_programs_descriptor_stays_as_it_was)
{
	int fd = new_memfd();
	unsigned int descriptors;
	char link[32];

	ASSERT_EQ(0, marklock_region_open_fd(fd, &making, &region));
	ASSERT_EQ(0, touch(marklock_region_data(region)));
	descriptors = count_descriptors();
	ASSERT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(descriptors - 1, count_descriptors());
	EXPECT_EQ(0, lseek(fd, 0, SEEK_CUR));
	snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
	EXPECT_EQ(0, count_file_locks(link));
	EXPECT_EQ(MARKLOCK_OPEN_REOPENED, open_and_tell(link, joining, &region));
}

TEST(a_sealed_memfd_works_up_to_its_max_size)
{
	int fd = new_memfd();
	struct actor *holder;

	ASSERT_EQ(0, marklock_region_open_fd(fd, &making, &region));
	ASSERT_EQ(0, fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW));
	holder = actor_start(region, ACTOR_PROCESS);
	ASSERT_EQ(0, actor_call(holder, marklock_enter, marklock_region_data(region)));
	actor_kill(holder);
	inherit(marklock_region_data(region));
	EXPECT_EQ(0, marklock_region_resize(region, making.max_size));
	EXPECT_ERROR(EPERM, marklock_region_resize(region, making.max_size + 1), "cannot extend");
}

TEST(a_named_file_has_one_handle_and_is_found_again)
{
	marklock_region_t *again;

	private_mounts();
	ASSERT_EQ(0, marklock_region_open_fd(open(PATH, O_RDWR | O_CREAT, 0600), &making, &region));
	ASSERT_EQ(0, marklock_region_open(PATH, 0, &again));
	EXPECT_EQ(region, again);
	close_descriptors();
	EXPECT_EQ(0, marklock_region_resize(region, 3 * (size_t)SIZE));
}

TEST(it_gives_no_more_rights_than_it_has)
{
	private_mounts();
	ASSERT_EQ(0, marklock_region_open(PATH, SIZE, &region) ?: marklock_region_close(region));
	EXPECT_ERROR(EACCES, marklock_region_open_fd(open(PATH, O_RDONLY), &joining, &region),
		     "reading and writing");
	EXPECT_ERROR(EACCES, marklock_region_open_fd(open(PATH, O_WRONLY), &inspecting, &region),
		     "reading");
	EXPECT_ERROR(EBADF, marklock_region_open_fd(open(PATH, O_PATH), &inspecting, &region),
		     "not an open file");
	ASSERT_EQ(0, marklock_region_open_fd(open(PATH, O_RDONLY), &inspecting, &region));
	EXPECT_EQ(EROFS, marklock_enter(marklock_region_data(region)));
}

TEST(refuses_bad_descriptors)
{
	int ends[2], fd = new_memfd();

	private_mounts();
	ASSERT_EQ(0, pipe(ends) ?: close(ends[1]));
	EXPECT_ERROR(EBADF, marklock_region_open_fd(-1, &making, &region), "-1");
	EXPECT_ERROR(EBADF, marklock_region_open_fd(ends[1], &making, &region), "not an open file");
	EXPECT_ERROR(EINVAL, marklock_region_open_fd(ends[0], &making, &region), "not a regular");
	EXPECT_ERROR(EINVAL, marklock_region_open_fd(fd, NULL, &region), "options");
	EXPECT_ERROR(ENOENT, marklock_region_open_fd(fd, &joining, &region), "not been made");
	ASSERT_EQ(0, ftruncate(fd, SIZE));
	EXPECT_ERROR(EINVAL, marklock_region_open_fd(fd, &making, &region), "not a marklock");

	hide_proc();
	EXPECT_ERROR(EOPNOTSUPP, marklock_region_open_fd(new_memfd(), &making, &region), "/proc");
	ASSERT_EQ(0, umount("/proc"));
}

TEST_HARNESS_MAIN
