// SPDX-License-Identifier: MIT
/* The process's settings, from the environment and from marklock_set(). */
#include <ctype.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/settings.h"

#define SWITCH	 0, 1
#define QUANTITY INT32_MAX

static const struct rule {
	const char *name;
	const char *variable;
	u32 preset;
	u32 min;
	u32 max;
} rules[ML_NR_SETTINGS] = {
	[ML_BIAS] = { "bias", "MARKLOCK_BIAS", 1, SWITCH },
	[ML_STARTUP_DELAY] = { "startup_delay", "MARKLOCK_STARTUP_DELAY", 0, 0, QUANTITY },
	[ML_REBIAS_THRESHOLD] = { "rebias_threshold", "MARKLOCK_REBIAS_THRESHOLD", 20, 1,
				  QUANTITY },
	[ML_REVOKE_THRESHOLD] = { "revoke_threshold", "MARKLOCK_REVOKE_THRESHOLD", 40, 1,
				  QUANTITY },
	[ML_DECAY] = { "decay", "MARKLOCK_DECAY", 25000, 0, QUANTITY },
	[ML_ALWAYS_INFLATE] = { "always_inflate", "MARKLOCK_ALWAYS_INFLATE", 0, SWITCH },
	[ML_AUTO_DEFLATE] = { "auto_deflate", "MARKLOCK_AUTO_DEFLATE", 1, SWITCH },
	[ML_SPIN] = { "spin", "MARKLOCK_SPIN", 1, SWITCH },
};

u32 ml_settings[ML_NR_SETTINGS];

static uint64_t (*policy_clock)(void);
static u64 started_ms;

static const char *skip_spaces(const char *text)
{
	while (isspace((unsigned char)*text))
		text++;
	return text;
}

/* In any case, and with any spaces around it. */
bool ml_text_is(const char *text, const char *word)
{
	text = skip_spaces(text);
	return !strncasecmp(text, word, strlen(word)) && !*skip_spaces(text + strlen(word));
}

static int parse_switch(const char *label, const char *text, u32 *value)
{
	static const char *const words[] = { "0", "1", "off", "on", "no", "yes", "false", "true" };

	for (u32 i = 0; i < ARRAY_SIZE(words); i++) {
		if (ml_text_is(text, words[i])) {
			*value = i % 2;
			return 0;
		}
	}
	return ml_fail(EINVAL, "%s is \"%.64s\", but must be on or off", label, text);
}

static int apply(enum ml_setting setting, const char *label, const char *text)
{
	const struct rule *rule = &rules[setting];
	unsigned long long number;
	u32 value = 0;
	char *end;
	ML_SAVE_ERRNO_NO_CANCEL;

	if (rule->max == 1) {
		if (parse_switch(label, text, &value))
			return EINVAL;
	} else {
		number = strtoull(text, &end, 10);
		if (!isdigit((unsigned char)*skip_spaces(text)) || *skip_spaces(end) ||
		    number < rule->min || number > rule->max)
			return ml_fail(EINVAL,
				       "%s is \"%.64s\", but must be a whole number from %u to %u",
				       label, text, rule->min, rule->max);
		value = (u32)number;
	}
	store_relaxed(&ml_settings[setting], value);
	return 0;
}

static void load(void)
{
	ML_SAVE_ERRNO_NO_CANCEL;

	for (enum ml_setting i = 0; i < ML_NR_SETTINGS; i++) {
		const char *text = secure_getenv(rules[i].variable);

		ml_settings[i] = rules[i].preset;
		if (text && *skip_spaces(text) && apply(i, rules[i].variable, text))
			fprintf(stderr, "marklock: %s; using %u\n", marklock_error(),
				rules[i].preset);
	}
}

void ml_settings_load(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, load);
}

int ml_setting_find(const char *name, enum ml_setting *setting)
{
	ml_settings_load();
	for (*setting = 0; name && *setting < ML_NR_SETTINGS; ++*setting) {
		if (ml_text_is(name, rules[*setting].name))
			return 0;
	}
	return ml_fail(ENOENT, "there is no setting \"%.64s\"", name ? name : "");
}

int ml_setting_change(enum ml_setting setting, const char *text)
{
	return apply(setting, rules[setting].name, text);
}

u64 ml_policy_ms(void)
{
	uint64_t (*clock)(void) = load_relaxed(&policy_clock);

	return clock ? clock() : ml_now() / NSEC_PER_MSEC;
}

bool ml_starting_up(void)
{
	return ml_policy_ms() - load_relaxed(&started_ms) < ml_setting(ML_STARTUP_DELAY);
}

__attribute__((constructor(101))) static void start_clock(void)
{
	store_relaxed(&started_ms, ml_policy_ms());
}

void marklock_set_clock(uint64_t (*milliseconds)(void))
{
	store_relaxed(&policy_clock, milliseconds);
	start_clock();
}
