// SPDX-License-Identifier: GPL-2.0
/* The ways round LD_PRELOAD. In each case, one player comes by such a way and the other does not. */
#include <dlfcn.h>
#include <kselftest_harness.h>

#include "game.h"
#include "support/support.h"

#define PLUGIN	   "libpreload-plugin.so"
#define DEPENDENCY "libpreload-dependency.so"

extern struct calls early_calls;

static const struct calls own_calls = BOUND_CALLS;
static struct game game;

static void *play_odd(void *calls)
{
	require(!game_play(&game, 1, calls));
	return NULL;
}

static int turns_against(const struct calls *calls, __typeof__(pthread_create) *create)
{
	pthread_t thread;

	game = (struct game){};
	require(calls && create && !create(&thread, NULL, play_odd, (void *)calls));
	require(!game_play(&game, 0, &own_calls) && !pthread_join(thread, NULL));
	return game.turns;
}

#define EXPECT_GAME_ENDS(calls) EXPECT_EQ(2 * GAME_ROUNDS, turns_against(calls, pthread_create))

static void *checked(void *result)
{
	if (!result)
		fprintf(stderr, "%s\n", dlerror());
	require(result);
	return result;
}

/* Only the program's RUNPATH finds these libraries. */
static void *open_library(const char *name, int mode)
{
	return checked(dlopen(name, mode));
}

/* The program's libstdc++ is bound to the preload, whatever the plugin is bound to. */
TEST(deepbind_plugin_with_its_own_mutex)
{
	open_library("libstdc++.so.6", RTLD_NOW | RTLD_GLOBAL);
	EXPECT_EQ(2 * GAME_ROUNDS,
		  *(int *)dlsym(open_library(PLUGIN, RTLD_LAZY | RTLD_DEEPBIND), "plugin_turns"));
}

TEST(deepbind_plugin_and_its_dependency_share_a_mutex_with_the_program)
{
	void *plugin = open_library(PLUGIN, RTLD_NOW | RTLD_DEEPBIND);

	EXPECT_GAME_ENDS(dlsym(plugin, "plugin_calls"));
	EXPECT_GAME_ENDS(dlsym(plugin, "dependency_calls"));
}

TEST(dlsym_on_libcs_handle)
{
	void *libc = open_library("libc.so.6", RTLD_NOW);
	const struct calls calls = {
		dlsym(libc, "pthread_mutex_lock"),
		dlsym(libc, "pthread_mutex_unlock"),
		dlsym(libc, "pthread_cond_wait"),
		dlsym(libc, "pthread_cond_signal"),
	};

	EXPECT_EQ(2 * GAME_ROUNDS, turns_against(&calls, dlsym(libc, "pthread_create")));
}

#ifdef __x86_64__
TEST(dlvsym_and_the_old_names)
{
	const struct calls calls = {
		dlvsym(RTLD_NEXT, "__pthread_mutex_lock", "GLIBC_2.2.5"),
		dlvsym(RTLD_NEXT, "pthread_mutex_unlock", "GLIBC_2.2.5"),
		dlvsym(RTLD_NEXT, "pthread_cond_wait", "GLIBC_2.3.2"),
		dlvsym(RTLD_NEXT, "pthread_cond_signal", "GLIBC_2.3.2"),
	};

	EXPECT_GAME_ENDS(&calls);
}
#endif

TEST(rtld_next_in_an_early_constructor)
{
	EXPECT_GAME_ENDS(&early_calls);
}

/* The program itself does not name dlmopen(). */
static void *open_namespace(const char *name, int mode)
{
	void *(*open)(const char *) = dlsym(open_library(DEPENDENCY, mode), "dependency_dlmopen");

	return checked(open(name));
}

TEST(a_new_namespace_shares_a_mutex_with_the_program)
{
	void *plugin = open_namespace(PLUGIN, RTLD_NOW);

	EXPECT_EQ(2 * GAME_ROUNDS, *(int *)dlsym(plugin, "plugin_turns"));
	EXPECT_GAME_ENDS(dlsym(plugin, "plugin_calls"));
}

TEST(so_does_one_that_a_deepbind_plugin_opens)
{
	void *library = open_namespace("$ORIGIN/" DEPENDENCY, RTLD_NOW | RTLD_DEEPBIND);

	EXPECT_GAME_ENDS(dlsym(library, "dependency_calls"));
}

TEST(closed_namespaces_are_freed)
{
	for (int i = 0; i < 40; i++)
		ASSERT_EQ(0, dlclose(open_namespace(DEPENDENCY, RTLD_NOW)));
}

TEST_HARNESS_MAIN
