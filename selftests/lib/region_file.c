// SPDX-License-Identifier: GPL-2.0
/* Files that are not whole regions, and regions that have been scribbled on. */
#include <fcntl.h>
#include <marklock/domain.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "kselftest_harness.h"
#include "support/support.h"

#define LOCKS 512
#define SIZE  (LOCKS * sizeof(marklock_t))

static const struct marklock_region_options small = {
	.size = SIZE,
	.max_threads = 8,
	.max_holds = 1024,
	.max_classes = 8,
};

FIXTURE(file)
{
	char path[PATH_MAX];
	int fd;
	size_t length;
	unsigned char *bytes;
	struct marklock_header *header;
	uint64_t seed;
	unsigned int rounds;
};

FIXTURE_SETUP(file)
{
	marklock_region_t *region;

	scratch_path(self->path);
	ASSERT_EQ(0, marklock_region_open_with(self->path, &small, &region));
	ASSERT_EQ(0, marklock_region_close(region));
	self->fd = open(self->path, O_RDWR);
	self->length = (size_t)lseek(self->fd, 0, SEEK_END);
	self->bytes = mmap(NULL, self->length, PROT_READ | PROT_WRITE, MAP_SHARED, self->fd, 0);
	ASSERT_NE(MAP_FAILED, self->bytes);
	self->header = (struct marklock_header *)self->bytes;
	self->seed = setting_of("SEED", 1);
	self->rounds = setting_of("ROUNDS", 200);
}

FIXTURE_TEARDOWN(file)
{
	unlink(self->path);
}

/* The result of opening the file, which must be as it was if that is an error. */
static int try_open(FIXTURE_DATA(file) * self)
{
	unsigned char before[4096] = { 0 }, after[4096] = { 0 };
	struct stat old, new;
	marklock_region_t *region;
	int err;

	require(pread(self->fd, before, sizeof(before), 0) >= 0 && !fstat(self->fd, &old));
	err = marklock_region_open(self->path, SIZE, &region);
	if (!err)
		return marklock_region_close(region);

	require(pread(self->fd, after, sizeof(after), 0) >= 0 && !fstat(self->fd, &new));
	require(!memcmp(before, after, sizeof(before)));
	require(old.st_size == new.st_size &&old.st_blocks == new.st_blocks);
	return err;
}

TEST_F(file, a_foreign_file_is_refused)
{
	const size_t lengths[] = { self->length, 4096, 7, 1 };

	memcpy(self->bytes, "SQLite format 3", 16);
	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		ASSERT_EQ(0, ftruncate(self->fd, (off_t)lengths[i]));
		EXPECT_EQ(EINVAL, try_open(self));
		EXPECT_NE(NULL, strstr(marklock_error(), "not a marklock region"));
	}
}

TEST_F(file, a_file_of_zeros_is_refused)
{
	memset(self->bytes, 0, 4096);
	EXPECT_EQ(EINVAL, try_open(self));
}

TEST_F(file, a_truncated_file_is_refused)
{
	const size_t lengths[] = { self->length - 1, self->length - SIZE, 4096, 56, 55, 8 };

	for (size_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		ASSERT_EQ(0, ftruncate(self->fd, (off_t)lengths[i]));
		EXPECT_EQ(EBADMSG, try_open(self));
	}
}

TEST_F(file, a_newer_file_is_refused)
{
	self->header->format.version++;
	EXPECT_EQ(EPROTONOSUPPORT, try_open(self));
	EXPECT_NE(NULL, strstr(marklock_error(), "format 3"));
}

TEST_F(file, any_flipped_bit_of_the_header_is_refused)
{
	for (size_t bit = 0; bit < 8 * offsetof(struct marklock_header, backend); bit++) {
		self->bytes[bit / 8] ^= 1 << bit % 8;
		ASSERT_NE(0, try_open(self));
		self->bytes[bit / 8] ^= 1 << bit % 8;
	}
	EXPECT_EQ(0, try_open(self));
}

TEST_F(file, a_half_made_file_is_made_again)
{
	self->header->phase = MARKLOCK_PHASE_MAKING;
	ASSERT_EQ(0, ftruncate(self->fd, 56));
	EXPECT_EQ(0, try_open(self));
	EXPECT_EQ(MARKLOCK_PHASE_CLOSED, self->header->phase);
}

/* The format's checksum, written out again here so that the test holds the library to it. */
static void seal(struct marklock_format *format)
{
	format->checksum = 2166136261;
	for (size_t i = 0; i < offsetof(struct marklock_format, checksum); i++)
		format->checksum = (format->checksum ^ ((unsigned char *)format)[i]) * 16777619;
}

static uint32_t random_value(uint64_t *seed)
{
	return next_random(seed) % 4 ?
		       2 * next_random(seed) >> next_random(seed) % 32 | next_random(seed) % 2 :
		       UINT32_MAX >> next_random(seed) % 32;
}

/* Any call may fail, but none may crash or hang. Returns how many entered. */
static unsigned int exercise(marklock_region_t *region, uint64_t *seed)
{
	marklock_t *locks = marklock_region_data(region);
	const struct timespec past = { 0 };
	unsigned int entered = 0;
	marklock_class_t *class;
	char text[2048];
	uint32_t hash;

	if (!marklock_class_open(region, "class", &class))
		marklock_init(&locks[0], class);
	marklock_set_name(&locks[1], "name");

	for (int i = 0; i < LOCKS; i++) {
		int err = marklock_enter_until(&locks[i], &past);

		entered += !err || err == EOWNERDEAD;
		if (err == EOWNERDEAD)
			marklock_consistent(&locks[i]);
		if (next_random(seed) % 16)
			continue;
		marklock_hash(&locks[i], &hash);
		marklock_notify_all(&locks[i]);
		marklock_layout(&locks[i], text, sizeof(text));
	}
	for (int i = 0; i < LOCKS; i++)
		marklock_exit(&locks[i]);
	return entered;
}

TEST_F_TIMEOUT(file, fuzzed_headers_with_a_right_checksum, 600)
{
	const struct marklock_header sound = *self->header;
	unsigned int opened = 0;

	for (unsigned int round = 0; round < 5 * self->rounds; round++) {
		marklock_region_t *region;
		uint32_t *field = &self->header->format.version + next_random(&self->seed) % 16;

		*self->header = sound;
		*field = random_value(&self->seed);
		seal(&self->header->format);
		if (marklock_region_open(self->path, SIZE, &region))
			continue;
		opened++;
		exercise(region, &self->seed);
		ASSERT_EQ(0, marklock_region_close(region));
	}
	EXPECT_GT(opened, 0);
	EXPECT_LT(opened, 5 * self->rounds);
}

/* Somewhere in the first bytes of a part, which is where the tables are in use. */
static void scribble(FIXTURE_DATA(file) * self)
{
	const size_t spans[] = { 128, 3 * sizeof(struct marklock_slot), 20000 };
	size_t part = next_random(&self->seed) % (self->length / MARKLOCK_PART_ALIGN + 1);
	size_t offset = part * MARKLOCK_PART_ALIGN +
			next_random(&self->seed) % spans[next_random(&self->seed) % 3] / 4 * 4;

	if (offset >= offsetof(struct marklock_header, nr_slots) && offset < self->length)
		*(uint32_t *)(self->bytes + offset) = random_value(&self->seed);
}

static void use_while_scribbled(FIXTURE_DATA(file) * self)
{
	marklock_region_t *region;

	require(!marklock_region_open(self->path, SIZE, &region));
	require(exercise(region, &self->seed) == LOCKS);
	for (int burst = 0; burst < 4; burst++) {
		for (int i = 0; i < 2000; i++)
			scribble(self);
		exercise(region, &self->seed);
	}
	marklock_region_close(region);
}

TEST_F_TIMEOUT(file, a_scribbled_region_gives_errors_and_no_fault, 600)
{
	unsigned char *sound = malloc(self->length);

	memcpy(sound, self->bytes, self->length);
	for (unsigned int round = 0; round < self->rounds / 4; round++) {
		pid_t child = fork_child();

		if (!child) {
			alarm(20);
			use_while_scribbled(self);
			_exit(0);
		}
		ASSERT_EQ(0, child_status(child))
		{
			TH_LOG("SEED=%llu", (unsigned long long)self->seed);
		}
		self->seed++;
		memcpy(self->bytes, sound, self->length);
	}
	free(sound);
}

/* The C library keeps pointers in a robust mutex, and each slot has one. */
TEST_F(file, a_scribbled_robust_link_causes_no_wild_write)
{
	static uintptr_t target[8];

	for (size_t field = 0; field < sizeof(pthread_mutex_t) / sizeof(uintptr_t); field++) {
		struct marklock_slot *slot = NULL;
		marklock_region_t *region;
		marklock_thread_t identity;

		ASSERT_EQ(0, marklock_region_open(self->path, SIZE, &region));
		ASSERT_EQ(0, marklock_self(region, &identity));
		for (size_t at = 0; !slot || slot->who.identity != identity;
		     at += MARKLOCK_PART_ALIGN)
			slot = (struct marklock_slot *)(self->bytes + at) + identity % (1 << 15);

		slot->robust.room[field] = (uintptr_t)&target[4];
		ASSERT_EQ(0, marklock_region_close(region));
		for (size_t i = 0; i < ARRAY_SIZE(target); i++)
			ASSERT_EQ(0, target[i]);
	}
}

TEST_HARNESS_MAIN
