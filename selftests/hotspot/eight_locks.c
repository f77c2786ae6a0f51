// SPDX-License-Identifier: GPL-2.0
/*
 * The "eight locks" puzzle. One thread sends an email and another a text message, each through a
 * method of a phone. Which goes out first? The email starts first, and its sender sleeps inside
 * the method until the test has seen the other thread finish or block.
 */
#include <kselftest_harness.h>
#include <stdatomic.h>

#include "support/actor.h"
#include "support/support.h"

static marklock_class_t *phone_class;
static atomic_bool emailing, sleepy;
static char sent[3];
static atomic_uint nr_sent;

static int email(void)
{
	emailing = true;
	AWAIT(!sleepy);
	sent[nr_sent++] = 'E';
	return 0;
}

static int text(void)
{
	sent[nr_sent++] = 'T';
	return 0;
}

static int synchronized_email(marklock_t *phone)
{
	MARKLOCK_SYNCHRONIZED(phone);
	return email();
}

static int synchronized_text(marklock_t *phone)
{
	MARKLOCK_SYNCHRONIZED(phone);
	return text();
}

static int plain_text(marklock_t *phone __attribute__((unused)))
{
	return text();
}

static int static_email(marklock_t *phone __attribute__((unused)))
{
	MARKLOCK_SYNCHRONIZED(marklock_class_lock(phone_class));
	return email();
}

static int static_text(marklock_t *phone __attribute__((unused)))
{
	MARKLOCK_SYNCHRONIZED(marklock_class_lock(phone_class));
	return text();
}

FIXTURE(phones)
{
	marklock_t *one, *other;
	struct actor *emailer, *texter;
};

FIXTURE_VARIANT(phones)
{
	bool shared;
};

FIXTURE_VARIANT_ADD(phones, private){ .shared = false };
FIXTURE_VARIANT_ADD(phones, region){ .shared = true };

FIXTURE_SETUP(phones)
{
	marklock_region_t *region = arena_open(variant->shared, 2 * sizeof(marklock_t), &self->one);

	self->other = self->one + 1;
	ASSERT_EQ(0, marklock_class_open(region, "Phone", &phone_class));
	ASSERT_EQ(0, marklock_init(self->one, phone_class));
	ASSERT_EQ(0, marklock_init(self->other, phone_class));
	self->emailer = actor_start(region, ACTOR_THREAD);
	self->texter = actor_start(region, ACTOR_THREAD);
}

FIXTURE_TEARDOWN(phones)
{
}

/* Returns what was sent, in order. */
static const char *finish(FIXTURE_DATA(phones) * self)
{
	sleepy = false;
	require(!actor_result(self->emailer) && !actor_result(self->texter));
	return sent;
}

/* Returns what became of the text while the email's sender slept. */
static int text_during_email(FIXTURE_DATA(phones) * self, actor_fn *send_email, actor_fn *send_text,
			     marklock_t *texting_phone)
{
	sleepy = true;
	actor_begin(self->emailer, send_email, self->one);
	AWAIT(emailing);
	return actor_call(self->texter, send_text, texting_phone);
}

TEST_F(phones, synchronized_methods_run_in_order)
{
	actor_begin(self->emailer, synchronized_email, self->one);
	AWAIT(emailing);
	actor_begin(self->texter, synchronized_text, self->one);
	EXPECT_STREQ("ET", finish(self));
}

TEST_F(phones, also_when_the_first_sleeps)
{
	EXPECT_EQ(ENTERING,
		  text_during_email(self, synchronized_email, synchronized_text, self->one));
	EXPECT_STREQ("ET", finish(self));
}

TEST_F(phones, plain_method_does_not_wait)
{
	EXPECT_EQ(0, text_during_email(self, synchronized_email, plain_text, self->one));
	EXPECT_STREQ("TE", finish(self));
}

TEST_F(phones, two_objects_do_not_block)
{
	EXPECT_EQ(0, text_during_email(self, synchronized_email, synchronized_text, self->other));
	EXPECT_STREQ("TE", finish(self));
}

TEST_F(phones, class_locks_block_on_one_object)
{
	EXPECT_EQ(ENTERING, text_during_email(self, static_email, static_text, self->one));
	EXPECT_STREQ("ET", finish(self));
}

TEST_F(phones, class_locks_block_on_two_objects)
{
	EXPECT_EQ(ENTERING, text_during_email(self, static_email, static_text, self->other));
	EXPECT_STREQ("ET", finish(self));
}

TEST_F(phones, class_and_instance_do_not_block_on_one_object)
{
	EXPECT_EQ(0, text_during_email(self, static_email, synchronized_text, self->one));
	EXPECT_STREQ("TE", finish(self));
}

TEST_F(phones, class_and_instance_do_not_block_on_two_objects)
{
	EXPECT_EQ(0, text_during_email(self, static_email, synchronized_text, self->other));
	EXPECT_STREQ("TE", finish(self));
}

TEST_HARNESS_MAIN
