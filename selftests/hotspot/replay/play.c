// SPDX-License-Identifier: GPL-2.0
/* Playing a recording's steps, with an actor for each of its threads. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/actor.h"
#include "support/support.h"
#include "heap.h"
#include "verdict.h"

/* A result that is neither an errno nor one of the actor's. */
#define HASH_CHANGED INT_MAX

struct player {
	struct actor *actor; /* NULL unless it has started and not ended */
	marklock_thread_t identity;
	int status; /* of its last step */
	bool timed; /* that step waits only until a timeout */
};

static const struct recording *recording;
static marklock_region_t *region;
static struct player *players;
static size_t nr_players;

static const struct step *_Atomic current;
static _Atomic uint64_t time_passed;

static uint64_t read_clock(void)
{
	return time_passed;
}

static int take_hash(struct object *object)
{
	uint32_t hash;
	int err = marklock_hash(object->lock, &hash);

	if (err)
		return err;
	if (!object->first_hash)
		object->first_hash = hash;
	return hash == object->first_hash ? 0 : HASH_CHANGED;
}

/*
 * The recorded time passes on the replay's clock only. It was long enough for a contender to get
 * the lock, so a real wait that was too short for that is repeated.
 */
static int wait_out(const struct step *step, const struct object *object)
{
	int err;

	do {
		struct timespec deadline = after_ms(CLOCK_MONOTONIC, 1);

		err = marklock_wait_interruptible(object->lock, &deadline);
	} while (err == ETIMEDOUT && current == step && info_of(object->lock).contenders);

	if (err != ETIMEDOUT)
		return err;
	time_passed += step->ms;
	return 0;
}

static int wait_then_exit(const struct object *object)
{
	int err = marklock_wait_interruptible(object->lock, NULL);

	if (err && err != EINTR)
		return err;
	return marklock_exit(object->lock) ?: err;
}

/* A call that blocks may find its object moved when it returns. */
static int apply(const struct step *step, struct object *object)
{
	switch (step->verb) {
	case STEP_ENTER:
		return marklock_enter(object->lock);
	case STEP_EXIT:
		return marklock_exit(object->lock);
	case STEP_TOUCH:
		return marklock_enter(object->lock) ?: marklock_exit(object->lock);
	case STEP_HASH:
		return take_hash(object);
	case STEP_WAIT:
		return marklock_wait_interruptible(object->lock, NULL);
	case STEP_TIMEDWAIT:
		return wait_out(step, object);
	case STEP_WAITEXIT:
		return wait_then_exit(object);
	case STEP_NOTIFY:
		return marklock_notify(object->lock);
	case STEP_NOTIFYALL:
		return marklock_notify_all(object->lock);
	default:
		abort();
	}
}

/* Runs on an actor. */
static int perform(marklock_t *unused __attribute__((unused)))
{
	const struct step *step = current;
	int err = 0;

	for (uint32_t number = step->first; !err && number <= step->last; number++)
		err = apply(step, heap_object(number));
	if (err && err != EPERM && err != EINTR && err != HASH_CHANGED)
		fail("%s: expected %s, got \"%s\"", step->text, step->expected, marklock_error());
	return err;
}

static bool is_blocked(const struct player *player)
{
	return player->status == ENTERING || player->status == WAITING;
}

/* Look at each player that has a step under way, and tell whether all are as they were. */
static bool at_rest(void)
{
	bool same = true;

	for (struct player *player = players; player < players + nr_players; player++) {
		int before = player->status;

		if (!is_blocked(player))
			continue;
		player->status = actor_status(player->actor);
		if (player->status != before || (player->timed && player->status == WAITING))
			same = false;
	}
	return same;
}

/* One pass can miss a player that is woken by another whom it looks at later. */
static void settle(void)
{
	AWAIT(at_rest() && at_rest());
}

static size_t count_blocked(void)
{
	size_t count = 0;

	for (size_t i = 0; i < nr_players; i++)
		count += is_blocked(&players[i]);
	return count;
}

static const char *result_name(int status)
{
	switch (status) {
	case ENTERING:
		return "blocked";
	case WAITING:
		return "waiting";
	case EINTR:
		return "interrupted";
	case EPERM:
		return "imse";
	case HASH_CHANGED:
		return "changed";
	default:
		return "ok";
	}
}

static struct player *live_player(const struct step *step)
{
	if (!players[step->thread].actor)
		fail("%s: the thread has ended", step->text);
	return &players[step->thread];
}

static struct player *idle_player(const struct step *step)
{
	struct player *player = live_player(step);

	if (is_blocked(player))
		fail("%s: expected the thread to be free, but it is %s", step->text,
		     result_name(player->status));
	return player;
}

static void start_player(const struct step *step)
{
	char *const *names = recording->threads.name;
	struct player *player = &players[step->thread];

	for (size_t i = 0; i < nr_players; i++) {
		if (players[i].actor && !strcasecmp(names[i], names[step->thread]))
			fail("%s: the thread is running already", step->text);
	}
	player->actor = actor_start(region, ACTOR_THREAD);
	player->identity = actor_identity(player->actor);
	nr_players++;
}

static void end_player(struct player *player)
{
	actor_end(player->actor);
	player->actor = NULL;
}

static void start_step(struct player *player, const struct step *step)
{
	player->timed = step->verb == STEP_TIMEDWAIT;
	player->status = actor_call(player->actor, perform, NULL);
}

static const char *thread_name(marklock_thread_t identity)
{
	for (size_t i = 0; i < nr_players; i++) {
		if (players[i].identity == identity)
			return recording->threads.name[i];
	}
	return identity ? "(unknown)" : "-";
}

static void expect_state(const struct step *step, uint32_t number)
{
	static const char *const bits[] = {
		[MARKLOCK_ANONYMOUS] = "101", [MARKLOCK_BIASED] = "101",
		[MARKLOCK_UNLOCKED] = "001",  [MARKLOCK_THIN] = "000",
		[MARKLOCK_INFLATED] = "010",  [MARKLOCK_MARKED] = "011",
	};
	const struct object *object = heap_object(number);
	struct marklock_info info = info_of(object->lock);
	bool has_epoch = info.state == MARKLOCK_ANONYMOUS || info.state == MARKLOCK_BIASED;
	const char *hash = info.hash == object->first_hash ? "hash" : "badhash";
	char *actual;

	require(asprintf(&actual, "%s %s %c %s %s %u", marklock_state_name(info.state),
			 thread_name(info.owner.thread), has_epoch ? '0' + (int)info.epoch : '-',
			 bits[info.state], info.hash ? hash : "nohash", info.age) > 0);
	if (strcasecmp(actual, step->expected))
		fail("%s: expected \"%s\", got \"%s\" for o%u", step->text, step->expected, actual,
		     number);
	free(actual);
}

static void expect_result(const struct step *step)
{
	const char *actual = result_name(players[step->thread].status);

	if (strcasecmp(actual, step->expected))
		fail("%s: expected \"%s\", got \"%s\"", step->text, step->expected, actual);
}

static void play(const struct step *step)
{
	switch (step->verb) {
	case STEP_THREAD:
		start_player(step);
		break;
	case STEP_END:
		end_player(idle_player(step));
		break;
	case STEP_CLASS:
		heap_add_class(step->class);
		break;
	case STEP_NEW:
		for (uint32_t number = step->first; number <= step->last; number++)
			heap_allocate(number, step->class);
		break;
	case STEP_INTERRUPT:
		if (marklock_interrupt(region, live_player(step)->identity))
			fail("%s: %s", step->text, marklock_error());
		break;
	case STEP_SLEEP:
		time_passed += step->ms;
		break;
	case STEP_DEFLATE:
		heap_deflate();
		break;
	case STEP_GC:
		heap_deflate();
		heap_collect(count_blocked());
		break;
	case STEP_EXPECT:
		for (uint32_t number = step->first; number <= step->last; number++)
			expect_state(step, number);
		return;
	case STEP_CLASSOBJ:
	case STEP_STATUS:
		break;
	default:
		start_step(idle_player(step), step);
	}
	settle();
	if (step->expected)
		expect_result(step);
}

static void set(const char *name, const char *value)
{
	if (value && marklock_set(name, value))
		fail("%s", marklock_error());
}

void recording_play(const struct recording *to_play, bool in_region)
{
	marklock_thread_t self;

	recording = to_play;
	set("auto_deflate", "off");
	set("bias", recording->bias);
	set("startup_delay", recording->startup_delay);
	set("decay", recording->decay);
	marklock_set_clock(read_clock);

	region = heap_open(recording, in_region);
	if (marklock_self(region, &self))
		fail("%s", marklock_error());
	if (!has_bias(region) && (!recording->bias || strcmp(recording->bias, "0")))
		fail("a region has no bias without the module: load it, or leave out --region");

	players = calloc(recording->threads.count + 1, sizeof(*players));
	require(players);
	for (size_t i = 0; i < recording->nr_steps; i++) {
		current = &recording->steps[i];
		reach_line(current->line);
		play(current);
	}
}
