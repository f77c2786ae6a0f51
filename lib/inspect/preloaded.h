/* SPDX-License-Identifier: MIT */
/* What image.c shares with preloaded.c. */
#ifndef ML_PRELOADED_H
#define ML_PRELOADED_H

#include "domain/domain.h"
#include "inspect/image.h"

/* Reads what an image has no copy of, for one survey. */
struct ml_looker {
	const struct ml_remote *remote;
	marklock_visit_t visit;
	void *arg;
	u32 looks;
	int missed; /* why the survey is not whole, or 0 */
};

static inline void ml_looker_miss(struct ml_looker *looker, int err)
{
	looker->missed = looker->missed ?: err;
}

/* A process may have unmapped a lock that it has a record of. A core may just lack it. */
static inline bool ml_look(struct ml_looker *looker, u64 address, void *to, size_t size)
{
	const struct ml_remote *remote = looker->remote;
	int err = ++looker->looks > ML_IMAGE_MAX_LOOKS ?
			  E2BIG :
			  remote->read(remote->memory, address, to, size);

	if (err && (err != EFAULT || remote->is_core))
		ml_looker_miss(looker, err);
	return !err;
}

int ml_preloaded_visit(struct ml_looker *looker, const struct ml_domain *domain,
		       const struct marklock_claim *claim);
int ml_preloaded_survey(struct ml_looker *looker, const struct ml_domain *domain, u64 now);

#endif /* ML_PRELOADED_H */
