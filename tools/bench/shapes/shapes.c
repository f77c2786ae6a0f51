// SPDX-License-Identifier: MIT
#include "shapes.h"

#include "../util.h"

static const struct shape {
	const char *name;
	const struct callers *callers;
	const struct callers *cxx; /* of the same compiler, for the lock that C cannot call */
	enum form form;
} shapes[SHAPE_COUNT] = {
	{ NULL, &CALLERS(c), &CALLERS(cxx), FORM_LOOP },
	{ "gcc-loop", &callers_gcc_c, &callers_gcc_cxx, FORM_LOOP },
	{ "gcc-method", &callers_gcc_c, &callers_gcc_cxx, FORM_METHOD },
	{ "g++-loop", &callers_gcc_cxx, &callers_gcc_cxx, FORM_LOOP },
	{ "g++-method", &callers_gcc_cxx, &callers_gcc_cxx, FORM_METHOD },
	{ "clang-loop", &callers_clang_c, &callers_clang_cxx, FORM_LOOP },
	{ "clang-method", &callers_clang_c, &callers_clang_cxx, FORM_METHOD },
	{ "clang++-loop", &callers_clang_cxx, &callers_clang_cxx, FORM_LOOP },
	{ "clang++-method", &callers_clang_cxx, &callers_clang_cxx, FORM_METHOD },
};

const char *shape_name(unsigned int shape)
{
	return shapes[shape].name;
}

pairs_fn *shape_pairs(unsigned int shape, const struct peer *peer)
{
	const struct callers *callers = shapes[shape].callers;
	enum form form = shapes[shape].form;

	if (!shape)
		return peer->loops->pairs;
	if (peer == &peer_marklock_inline)
		return callers->marklock[form];
	if (peer == &peer_glibc || peer == &peer_glibc_adaptive)
		return callers->glibc[form];
	if (peer == &peer_nsync)
		return callers->nsync[form];
	if (peer == &peer_abseil)
		return shapes[shape].cxx->abseil[form];
	if (peer == &peer_parking_lot)
		return form == FORM_METHOD ? parking_lot_methods : peer->loops->pairs;
	die("this lock has no caller of shape %s", shapes[shape].name);
}

pairs_fn *shape_bare(unsigned int shape)
{
	return shapes[shape].callers->bare[shapes[shape].form];
}
