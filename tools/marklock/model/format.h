/* SPDX-License-Identifier: MIT */
/* Locks and threads, as text and as JSON. */
#ifndef MODEL_FORMAT_H
#define MODEL_FORMAT_H

#include <jansson.h>
#include <stdio.h>

#include "model/snapshot.h"

/* Print a lock, as in: "orders" at /dev/shm/db+0x40, class "order" */
void format_lock(FILE *out, const struct lock *lock);
/* Print who a thread is, as in: pid 10 tid 11 "worker" */
void format_thread(FILE *out, const struct claim *claim);
/* Print what a thread is doing, as in: sleeping, blocked for 5.00s */
void format_state(FILE *out, const struct claim *claim);

/* Returns a new object with the lock's place, name and class. */
json_t *lock_json(const struct lock *lock);
/* Returns a new object with the lock's place, name, class, state, claims and totals. */
json_t *lock_json_in_full(const struct lock *lock);
/* Returns a new array of the claims on @lock that have @role. */
json_t *claims_json(const struct lock *lock, enum marklock_role role);
/* Returns a new object for @claim, or null if it is NULL. */
json_t *claim_json(const struct claim *claim);

#endif /* MODEL_FORMAT_H */
