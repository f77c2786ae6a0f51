/* SPDX-License-Identifier: GPL-2.0 */
/* Two threads take turns. It ends only if both use one implementation of the mutex and condition. */
#ifndef SELFTESTS_PRELOAD_GAME_H
#define SELFTESTS_PRELOAD_GAME_H

#include <pthread.h>

#define GAME_ROUNDS 2000

struct game {
	pthread_mutex_t mutex;
	pthread_cond_t cond;
	int turns;
};

/* How a player reaches the pthread functions. */
struct calls {
	int (*lock)(pthread_mutex_t *mutex);
	int (*unlock)(pthread_mutex_t *mutex);
	int (*wait)(pthread_cond_t *cond, pthread_mutex_t *mutex);
	int (*signal)(pthread_cond_t *cond);
};

/* The functions as the dynamic linker binds them for the object that includes this. */
#define BOUND_CALLS                                                                              \
	{                                                                                        \
		pthread_mutex_lock, pthread_mutex_unlock, pthread_cond_wait, pthread_cond_signal \
	}

/* Take the even turns or the odd ones. Returns 0 unless a call failed. */
static inline int game_play(struct game *game, int parity, const struct calls *calls)
{
	int failed = 0;

	for (int i = 0; i < GAME_ROUNDS; i++) {
		failed |= calls->lock(&game->mutex);
		while (game->turns % 2 != parity)
			failed |= calls->wait(&game->cond, &game->mutex);
		game->turns++;
		failed |= calls->signal(&game->cond);
		failed |= calls->unlock(&game->mutex);
	}
	return failed;
}

#endif /* SELFTESTS_PRELOAD_GAME_H */
