/* SPDX-License-Identifier: MIT */
/* Locks and threads, as text and as JSON. */
#ifndef MODEL_FORMAT_H
#define MODEL_FORMAT_H

#include <jansson.h>
#include <stdio.h>

#include "model/snapshot.h"

/* "orders" at /dev/shm/db+0x40, class "order" */
void format_lock(FILE *out, const struct lock *lock);
/* pid 10 tid 11 "worker" */
void format_thread(FILE *out, const struct claim *claim);
/* sleeping, blocked for 5.00s */
void format_state(FILE *out, const struct claim *claim);

/* Where it is, and what it is called. */
json_t *lock_json(const struct lock *lock);
/* That, with its claims and totals. */
json_t *lock_json_in_full(const struct lock *lock);
json_t *claim_json(const struct claim *claim);

#endif /* MODEL_FORMAT_H */
