/* SPDX-License-Identifier: MIT */
#ifndef ML_SPIN_H
#define ML_SPIN_H

#include "thread/thread.h"

/* One bout of spinning. */
struct ml_spin {
	struct ml_spinner *spinner;
	u64 start;
	u64 end;
	u64 now;
};

bool ml_may_spin(void);
u64 ml_spin_until(u64 time);
void ml_spin_begin(struct ml_spin *spin, struct ml_spinner *spinner, u64 now, u64 most);
bool ml_spin_more(struct ml_spin *spin, u64 pause);
void ml_spin_end(struct ml_spin *spin, bool succeeded);

#endif /* ML_SPIN_H */
