/* SPDX-License-Identifier: GPL-2.0 */
#ifndef SELFTESTS_PLUGIN_H
#define SELFTESTS_PLUGIN_H

#include <marklock.h>

struct plugin {
	int (*try_enter)(marklock_t *lock);
	int (*exit)(marklock_t *lock);
	int (*hash)(marklock_t *lock, uint32_t *hash);
	int (*region_open)(const char *path, size_t size, marklock_region_t **region);
	void *(*region_data)(marklock_region_t *region);
};

extern const struct plugin plugin;

#endif /* SELFTESTS_PLUGIN_H */
