/* SPDX-License-Identifier: MIT */
/* A process's handle on a region's file. */
#ifndef ML_REGION_H
#define ML_REGION_H

#include <limits.h>
#include <sys/types.h>

#include "thread/thread.h"

/*
 * One for each file, however often the process opens it. An open over a further mapping of the
 * program's data gets a mirror: a handle with only @data and @opens, whose domain leads to the region.
 */
struct marklock_region {
	struct ml_domain domain; /* first: see ml_region_domain() */
	void *data;
	void *spare_tables; /* on hugetlbfs, a second mapping for ml_file_detach_tables() */
	u64 data_key;	    /* of the program's own mapping, or 0 */
	dev_t device;
	ino_t inode;
	size_t huge_page;		 /* the size of a page on hugetlbfs; elsewhere 0 */
	pthread_mutex_t resizing;	 /* taken before ml_threads_lock */
	struct marklock_process process; /* its number is 0 until the tables are mapped */

	/* See filelock.c. */
	int fd;
	u32 tag;	/* the offset of its description, which tells it from the program's */
	u32 reopening;	/* a thread is replacing a descriptor that the program has closed */
	void *pin_page; /* a mapping that keeps the description open */
	bool pins_hold; /* on this file system, such a mapping keeps its file locks too */
	bool is_user;	/* it has passed the gate */
	u32 forks_when_opened; /* ml_nr_forks when the description was */

	/* Under regions_lock. */
	u32 opens;
	bool opening;
	bool chosen; /* it stands for its file, and is not just looking for the region that does */
	pthread_t opener;

	struct marklock_region *next; /* under ml_threads_lock */
	char path[];		      /* absolute; empty if there is none */
};

/* Where a region's file is: behind @fd unless that is -1, or at @path, or else new and in memory. */
struct ml_source {
	const char *path;
	int fd;
	const char *name; /* for messages */
};

/* path.c */
int ml_file_failed(const char *what, const char *path);
void ml_path_absolute(const struct ml_source *source, char path[PATH_MAX]);
int ml_path_open(struct marklock_region *region, const struct ml_source *source,
		 const struct marklock_region_options *options);
int ml_path_reopen(const struct marklock_region *region);

/* file.c */
int ml_size_check(u64 size);
int ml_options_check(const struct marklock_region_options *options);
u32 ml_format_checksum(const struct marklock_format *format);
int ml_file_map(struct marklock_region *region, const char *path,
		const struct marklock_region_options *options, bool alone);
int ml_file_matches(const struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options);
int ml_file_allocate(const struct ml_domain *domain, u64 start, u64 end);
int ml_file_commit(const struct ml_domain *domain, const void *start, size_t size);
int ml_file_extend(struct marklock_region *region, u64 capacity);
void ml_file_change_length(const struct ml_domain *domain);

/* map.c */
void *ml_map_part(struct marklock_region *region, u64 offset, u64 length, u64 in_use);
void ml_unmap_part(const struct marklock_region *region, void *start, u64 size);
int ml_map_region(struct marklock_region *region, const char *path, void *data, u64 size);
void ml_file_detach_tables(struct ml_domain *domain, struct ml_domain *alias);
void ml_file_unmap_data(struct marklock_region *region);

/* grow.c */
int ml_region_resize(struct marklock_region *region, u64 size);
int ml_region_fit(struct marklock_region *region, const struct marklock_region_options *options,
		  bool alone);

/* enter.c */
int ml_region_enter(struct marklock_region *region, const char *path,
		    const struct marklock_region_options *options, bool *alone);

/* data.c */
int ml_data_identify(struct marklock_region *region, const void *address);
int ml_data_check_mapped(const void *address, u64 size);
int ml_data_check_backed(const void *address, u64 size);
int ml_data_check_unused(const struct marklock_region *region, const void *address);

/* phase.c */
bool ml_region_has_threads(const struct ml_domain *domain);
bool ml_region_has_strangers(const struct marklock_region *region);
int ml_phase_first_open(struct marklock_region *region,
			const struct marklock_region_options *options);
int ml_phase_join(struct ml_domain *domain);
void ml_phase_close(struct marklock_region *region, const struct ml_domain *domain, bool sync);

/* proof.c */
void ml_process_identify(struct marklock_region *region);
void ml_process_forked(void);
bool ml_place_differs(const struct marklock_place *one, const struct marklock_place *other);
int ml_process_describe(struct ml_domain *domain, struct marklock_process *process, u32 *flags);
bool ml_thread_gone(const struct ml_domain *domain, const struct marklock_slot *slot);
bool ml_pin_gone(const struct ml_domain *domain, u64 pin);

/* format1.c */
int ml_format1_exclude(struct marklock_region *region, const char *path);
void ml_format1_admit(struct marklock_region *region);
bool ml_format1_thread_gone(struct marklock_region *region, const struct marklock_slot *slot);
int ml_format1_migrate(struct marklock_region *region, const char *path);

#endif /* ML_REGION_H */
