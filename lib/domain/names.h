/* SPDX-License-Identifier: MIT */
/* Names of locks, for display. A name that is read while it changes may come out mixed. */
#ifndef ML_NAMES_H
#define ML_NAMES_H

#include "domain/domain.h"

/* A name at a lock's offset plus this notes that the lock is unrecoverable, so that it can be found. */
#define ML_UNRECOVERABLE_NOTE 1U

int ml_name_set(const struct ml_domain *domain, u64 offset, const char *name);
const char *ml_name_find(const struct ml_domain *domain, u64 offset);
void ml_name_get(const struct ml_domain *domain, u64 offset, char *name);
void ml_name_move(const struct ml_domain *domain, u64 from, u64 to);

#endif /* ML_NAMES_H */
