/* SPDX-License-Identifier: MIT */
#ifndef ML_SETTINGS_H
#define ML_SETTINGS_H

#include "base/base.h"

enum ml_setting {
	ML_BIAS,
	ML_STARTUP_DELAY,
	ML_REBIAS_THRESHOLD,
	ML_REVOKE_THRESHOLD,
	ML_DECAY,
	ML_ALWAYS_INFLATE,
	ML_AUTO_DEFLATE,
	ML_SPIN,
	ML_NR_SETTINGS
};

extern u32 ml_settings[ML_NR_SETTINGS];

/* Valid once the thread has joined a domain, or after ml_settings_load(). */
static inline u32 ml_setting(enum ml_setting setting)
{
	return load_relaxed(&ml_settings[setting]);
}

void ml_settings_load(void);
int ml_setting_find(const char *name, enum ml_setting *setting);
int ml_setting_change(enum ml_setting setting, const char *text);
bool ml_text_is(const char *text, const char *word);
u64 ml_policy_ms(void);
bool ml_starting_up(void);

static inline bool ml_bias_wanted(void)
{
	return ml_setting(ML_BIAS) && !ml_setting(ML_ALWAYS_INFLATE) &&
	       !(ml_setting(ML_STARTUP_DELAY) && ml_starting_up());
}

#endif /* ML_SETTINGS_H */
