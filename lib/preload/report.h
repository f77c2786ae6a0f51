/* SPDX-License-Identifier: MIT */
/*
 * What `marklock run --report` shares with the processes under it: a sparse file in memory, which
 * outlives them however they end. They add entries and paths at its end, and link each into a list.
 * A link is an offset in the file, or 0 for none. The reader trusts nothing in it.
 */
#ifndef PRELOAD_REPORT_H
#define PRELOAD_REPORT_H

#include <stdint.h>

/* Has the file's path. */
#define REPORT_VARIABLE "MARKLOCK_REPORT"
#define REPORT_MAGIC	0x3374726f7065726dULL
#define REPORT_SIZE	(64U << 20)
#define REPORT_FRAMES	6

/* An ELF file. */
struct report_object {
	uint64_t older;
	char path[];
};

/* An address, as the ELF file that has it counts them. */
struct report_place {
	uint64_t address;
	uint64_t object; /* 0 for an address in no file */
};

/* The contended locks of one mutex from one call stack. Several entries may be for the same. */
struct report_entry {
	uint64_t older;
	uint64_t same_bucket; /* for the process's own hash table */
	uint64_t count;
	uint64_t total_ns;
	uint64_t longest_ns;
	uint64_t unfinished;
	uint64_t image;	  /* a number for the process, which changes at a fork or an exec */
	uint64_t address; /* of the mutex */
	uint64_t hash;	  /* of that and of the stack */
	int32_t pid;
	uint32_t blocked; /* the ID of one of the unfinished threads, or 0 */
	uint32_t holder;  /* that of the mutex's holder when a thread last blocked, or 0 */
	char command[16];
	struct report_place mutex;
	struct report_place frames[REPORT_FRAMES]; /* return addresses, and then zeros */
};

/* The start of the file. */
struct report {
	uint64_t magic;
	uint64_t nr_images;
	uint64_t used; /* bytes after this header; may run past the file */
	uint64_t newest_entry;
	uint64_t newest_object;
	uint64_t dropped; /* contended locks for which there was no room */
};

#endif /* PRELOAD_REPORT_H */
