// SPDX-License-Identifier: MIT
/* From an open file to a region that the process may use: the gate, the checks and the back end. */
#include "backend/backend.h"
#include "region/filelock.h"

static int choose_backend(struct marklock_region *region, bool alone)
{
	u32 in_use = alone ? MARKLOCK_BACKEND_NONE : region->domain.header->backend;

	if (!region->domain.read_only)
		return ml_backend_choose(in_use, &region->domain);
	region->domain.backend = in_use == MARKLOCK_BACKEND_MODULE ? &ml_module_backend :
								     &ml_futex_backend;
	return 0;
}

/* Refuse a region that the opener cannot use as it finds it. */
static int check_entry(const struct marklock_region *region, const char *path,
		       const struct marklock_region_options *options, bool alone)
{
	const struct marklock_header *header = region->domain.header;

	if (alone && !options->first_open && (header->owed & MARKLOCK_OWED_FINISH))
		return ml_fail(
			EAGAIN,
			"the region's first-open callback did not finish, and has to run again");
	if (!alone && header->data_key && region->data_key && header->data_key != region->data_key)
		return ml_fail(EINVAL, "the users of %s have other data than that at %p", path,
			       options->data);
	return 0;
}

static int enter_as_user(struct marklock_region *region, const char *path,
			 const struct marklock_region_options *options, bool *alone)
{
	struct ml_domain *domain = &region->domain;
	int err = options->data ? ml_data_identify(region, options->data) : 0;

	if (!err)
		err = ml_gate_enter(region, alone);
	if (!err && *alone)
		err = ml_data_check_unused(region, options->data);
	if (!err)
		err = ml_file_map(region, path, options, *alone);
	if (err)
		return err;

	/* On some file systems a process that has closed its descriptors shows only in its slots. */
	if (*alone && domain->format.version == MARKLOCK_FORMAT_VERSION &&
	    ml_region_has_threads(domain)) {
		if (domain->header->owed & MARKLOCK_OWED_FINISH)
			return ml_fail(EAGAIN, "a first-open callback is still running on %s",
				       path);
		*alone = false;
		ml_gate_leave(region);
	}

	err = check_entry(region, path, options, *alone) ?: choose_backend(region, *alone);
	if (!err && domain->format.version < MARKLOCK_FORMAT_VERSION)
		err = *alone ? ml_format1_migrate(region, path) :
			       ml_fail(EBADMSG, "%s has a damaged header", path);
	if (*alone)
		ml_format1_admit(region);
	return err ?: ml_filelock_pin(region);
}

/*
 * Map the file that @region has open, and unless it is read-only become one of its users. Sets
 * @alone if there is no other, and then keeps the gate.
 */
int ml_region_enter(struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options, bool *alone)
{
	ml_process_identify(region);
	if (options->read_only)
		return ml_file_map(region, path, options, false) ?: choose_backend(region, false);
	return enter_as_user(region, path, options, alone);
}
