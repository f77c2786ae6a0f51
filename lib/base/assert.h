/* SPDX-License-Identifier: MIT */
/* Invariants. Only a build with ML_CHECKED, which the selftests use, evaluates them. */
#ifndef ML_ASSERT_H
#define ML_ASSERT_H

#include "base/base.h"

#ifdef ML_CHECKED
#define ML_CHECKING true
#else
#define ML_CHECKING false
#endif

/* @rule says in words what @condition stands for. */
#define ml_assert(condition, rule) \
	(!ML_CHECKING || (condition) ? (void)0 : ml_die(__FILE__ ": invariant: " rule, EINVAL))

#endif /* ML_ASSERT_H */
