/* SPDX-License-Identifier: MIT */
/* The thread that raises the process's watchers in regions, where the module does not. */
#ifndef ML_RELAY_H
#define ML_RELAY_H

#include "queue/watcher.h"

/* Under ml_watchers.lock. */
int ml_relay_join(struct ml_domain *domain, u32 *id);
void ml_relay_update(void);

/* Under the watcher's lock. */
void ml_watcher_look(struct ml_watcher *watcher);

int ml_check_unwatched(const struct ml_domain *domain);

#endif /* ML_RELAY_H */
