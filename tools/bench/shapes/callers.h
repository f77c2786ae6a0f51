/* SPDX-License-Identifier: MIT */
/* The uncontended pair as programs write it. Both gcc and clang build the files in callers/. */
#ifndef BENCH_CALLERS_H
#define BENCH_CALLERS_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* @rounds times: enter, add one to the count, and exit. The object is a peer's: see peer.h. */
typedef void pairs_fn(void *object, uint64_t rounds);

enum form {
	FORM_LOOP,   /* the pair is inlined in the loop */
	FORM_METHOD, /* it is in a function that the loop calls */
	FORM_COUNT,
};

struct callers {
	pairs_fn *bare[FORM_COUNT]; /* with no lock */
	pairs_fn *marklock[FORM_COUNT];
	pairs_fn *glibc[FORM_COUNT];
	pairs_fn *nsync[FORM_COUNT];
	pairs_fn *abseil[FORM_COUNT]; /* in C++ only */
};

extern const struct callers callers_gcc_c, callers_gcc_cxx, callers_clang_c, callers_clang_cxx;

#ifdef __clang__
#define CALLERS(language) callers_clang_##language
#else
#define CALLERS(language) callers_gcc_##language
#endif

/* Called as if from another file. */
#define METHOD __attribute__((noinline, used))

#ifdef __cplusplus
}
#endif

#endif
