// SPDX-License-Identifier: MIT
/* When revocations add up to a bulk operation. These are HotSpot's rules: see docs/hotspot.md. */
#include "base/settings.h"
#include "state/bias.h"

/* Whether the class's last bulk rebias worked for so long that its count should start again. */
static bool decayed(const struct marklock_class_entry *entry, u32 revocations)
{
	u64 rebiased_at = load_relaxed(&entry->rebiased_at);

	/* A time from before a reboot may lie ahead, which wraps to long ago. */
	return revocations >= ml_setting(ML_REBIAS_THRESHOLD) && rebiased_at &&
	       ml_policy_ms() + 1 - rebiased_at >= ml_setting(ML_DECAY);
}

/* Count one revocation in the class of @entry, and say what to do about it. */
enum ml_bias_action ml_bias_policy(struct marklock_class_entry *entry)
{
	u32 old, new;

	do {
		old = load_relaxed(&entry->revocations);
		new = decayed(entry, old) ? 1 : old + 1;
	} while (!cas32(&entry->revocations, old, new));

	if (new >= ml_setting(ML_REVOKE_THRESHOLD))
		return ML_REVOKE_CLASS;
	if (new != ml_setting(ML_REBIAS_THRESHOLD))
		return ML_REVOKE_ONE;
	store_relaxed(&entry->rebiased_at, ml_policy_ms() + 1);
	return ML_REBIAS_CLASS;
}
