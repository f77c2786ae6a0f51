// SPDX-License-Identifier: MIT
/* The public calls that tell or change how the process is set up. */
#include "backend/backend.h"
#include "base/settings.h"
#include "thread/thread.h"

int marklock_set(const char *name, const char *value)
{
	enum ml_setting setting;
	int err = ml_setting_find(name, &setting) ?: ml_setting_change(setting, value ?: "");

	/* The inline paths know nothing of this setting, so it closes them. */
	if (!err && setting == ML_ALWAYS_INFLATE)
		ml_views_withdraw(&ml_private);
	return err;
}

int marklock_get(const char *name, uint32_t *value)
{
	enum ml_setting setting;
	int err = ml_setting_find(name, &setting);

	if (!err)
		*value = ml_setting(setting);
	return err;
}

const char *marklock_backend(void)
{
	struct ml_member *me;

	return ml_member_of(&ml_private, &me) ? NULL : ml_private.backend->name;
}

const char *marklock_region_backend(marklock_region_t *region)
{
	return region ? ml_region_domain(region)->backend->name : marklock_backend();
}

int marklock_self(marklock_region_t *region, marklock_thread_t *thread)
{
	struct ml_member *me;
	int err = ml_member_of(ml_region_domain(region), &me);

	if (!err)
		*thread = me->identity;
	return err;
}
