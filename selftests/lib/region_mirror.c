// SPDX-License-Identifier: GPL-2.0
/* A region that one process has open over two mappings of the same data. */
#include <sched.h>
#include <sys/mman.h>

#include "support/actor.h"
#include "support/errors.h"
#include "support/host.h"

#define PATH   "/dev/shm/region"
#define DATA   "/dev/shm/data"
#define SIZE   ((size_t)65536)
#define ROUNDS 20000

struct data {
	marklock_t lock;
	marklock_cond_t cond;
	unsigned int count;
};

static marklock_region_t *region, *mirror;
static struct data *first, *second;

static int open_over(void *data, marklock_region_t **handle)
{
	const struct marklock_region_options options = { .size = SIZE / 2,
							 .max_size = SIZE,
							 .data = data };

	return marklock_region_open_with(PATH, &options, handle);
}

FIXTURE(mirrored){};

FIXTURE_SETUP(mirrored)
{
	private_mounts();
	first = map_file(DATA, 2 * SIZE);
	second = map_file(DATA, 2 * SIZE);
	/* The thread has used that address as private memory. */
	require(!touch(&second->lock) && !touch(&second->lock));
	second->lock.word = 0;
	require(!open_over(first, &region) && !open_over(second, &mirror));
}

FIXTURE_TEARDOWN(mirrored)
{
}

TEST_F(mirrored, a_thread_is_one_holder_through_both)
{
	marklock_thread_t one, other;

	EXPECT_EQ(first, marklock_region_data(region));
	EXPECT_EQ(second, marklock_region_data(mirror));
	ASSERT_EQ(0, marklock_self(region, &one) ?: marklock_self(mirror, &other));
	EXPECT_EQ(one, other);

	ASSERT_EQ(0, marklock_enter(&second->lock));
	ASSERT_EQ(0, marklock_try_enter(&first->lock));
	ASSERT_EQ(0, marklock_try_enter(&second->lock));
	EXPECT_EQ(3, marklock_depth(&second->lock));
	EXPECT_EQ(3, info_of(&second->lock).depth);
	ASSERT_EQ(0, marklock_exit(&first->lock) ?: marklock_exit(&first->lock));
	ASSERT_EQ(0, marklock_exit(&second->lock));
	EXPECT_EQ(EPERM, marklock_exit(&second->lock));
}

static void count(void *arg UNUSED, unsigned int index)
{
	for (unsigned int i = 0; i < ROUNDS; i++) {
		struct data *data = (index + i / 1000) % 2 ? first : second;
		MARKLOCK_SYNCHRONIZED(&data->lock);
		unsigned int seen = data->count;

		if (i % 512 == 0)
			sched_yield();
		data->count = seen + 1;
	}
}

TEST_F(mirrored, counts_are_exact)
{
	run_together(3, false, count, NULL);
	run_together(3, true, count, NULL);
	EXPECT_EQ(6 * ROUNDS, first->count);
}

static int wait_on_second(marklock_t *lock)
{
	return marklock_cond_wait(&second->cond, lock);
}

TEST_F(mirrored, a_notify_through_one_wakes_a_waiter_of_the_other)
{
	struct actor *waiter = actor_start(mirror, ACTOR_THREAD);

	ASSERT_EQ(0, actor_call(waiter, marklock_enter, &second->lock));
	ASSERT_EQ(WAITING, actor_call(waiter, marklock_wait, &second->lock));
	ASSERT_EQ(0, marklock_enter(&first->lock) ?: marklock_notify(&first->lock));
	ASSERT_EQ(0, marklock_exit(&first->lock));
	ASSERT_EQ(0, actor_result(waiter));

	ASSERT_EQ(WAITING, actor_call(waiter, wait_on_second, &second->lock));
	ASSERT_EQ(0, marklock_cond_notify(&first->cond));
	EXPECT_EQ(0, actor_result(waiter));
}

TEST_F(mirrored, a_child_keeps_both_and_its_death_is_found)
{
	struct actor *child = actor_start(mirror, ACTOR_PROCESS);

	ASSERT_EQ(0, actor_call(child, marklock_enter, &second->lock));
	ASSERT_EQ(0, actor_call(child, marklock_try_enter, &first->lock));
	EXPECT_EQ(EBUSY, marklock_try_enter(&second->lock));
	actor_kill(child);
	inherit(&second->lock);
}

TEST_F(mirrored, names_classes_and_growth_are_shared)
{
	marklock_class_t *class;

	ASSERT_EQ(0, marklock_class_open(mirror, "class", &class));
	ASSERT_EQ(0, marklock_init(&second->lock, class));
	ASSERT_EQ(0, marklock_set_name(&second->lock, "name"));
	EXPECT_EQ(0, strcmp("name", info_of(&first->lock).name));

	ASSERT_EQ(0, marklock_region_resize(mirror, SIZE));
	EXPECT_EQ(SIZE, marklock_region_size(region));
	EXPECT_ERROR(EBUSY, marklock_region_resize(region, 2 * SIZE), "second mapping");
}

TEST_F(mirrored, a_move_from_one_to_the_other_changes_nothing)
{
	ASSERT_EQ(0, marklock_enter(&first->lock));
	ASSERT_EQ(0, marklock_move(&first->lock, &second->lock));
	EXPECT_EQ(0, marklock_exit(&second->lock));
}

TEST_F(mirrored, the_second_closes_first_and_is_private_again)
{
	marklock_region_t *again;

	ASSERT_EQ(0, open_over(second, &again));
	EXPECT_EQ(mirror, again);
	ASSERT_EQ(0, marklock_region_close(again));
	EXPECT_ERROR(EBUSY, marklock_region_close(region), "close that first");

	ASSERT_EQ(0, marklock_enter(&second->lock));
	EXPECT_ERROR(EBUSY, marklock_region_close(mirror), "holds or waits");
	ASSERT_EQ(0, marklock_exit(&second->lock));
	ASSERT_EQ(0, marklock_region_close(mirror));
	EXPECT_EQ(EINVAL, marklock_region_close(mirror));

	ASSERT_EQ(0, marklock_enter(&first->lock));
	EXPECT_EQ(EXDEV, marklock_try_enter(&second->lock));
	ASSERT_EQ(0, marklock_exit(&first->lock));
	EXPECT_EQ(0, marklock_region_close(region));
	EXPECT_EQ(0, count_file_locks(PATH));
}

TEST_F(mirrored, closing_it_leaks_nothing)
{
	unsigned int descriptors = count_descriptors();
	long size = memory_status("VmSize:");

	for (int i = 0; i < 20; i++)
		ASSERT_EQ(0, marklock_region_close(mirror) ?: open_over(second, &mirror));
	EXPECT_EQ(size, memory_status("VmSize:"));
	EXPECT_EQ(descriptors, count_descriptors());
}

TEST_F(mirrored, other_data_is_refused)
{
	char *third = map_file(DATA, 2 * SIZE);
	marklock_region_t *other;

	EXPECT_ERROR(EINVAL, open_over(shared_memory(SIZE), &other), "other data");
	EXPECT_ERROR(EINVAL, open_over(third + 8, &other), "other data");
	ASSERT_EQ(0, mprotect(third, SIZE, PROT_READ));
	ASSERT_NE(MAP_FAILED, mmap(third + SIZE / 2, SIZE, PROT_READ,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	EXPECT_ERROR(EINVAL, open_over(third, &other), "does not span");
	EXPECT_EQ(0, marklock_region_close(mirror) ?: marklock_region_close(region));
}

TEST_HARNESS_MAIN
