/* SPDX-License-Identifier: GPL-2.0 */
/* Checking that a failure names its cause. */
#ifndef SELFTESTS_ERRORS_H
#define SELFTESTS_ERRORS_H

#include <kselftest_harness.h>
#include <marklock.h>

/* @call gives @err, and a message that has @text. */
#define EXPECT_ERROR(err, call, text)                            \
	do {                                                     \
		EXPECT_EQ(err, call);                            \
		EXPECT_NE(NULL, strstr(marklock_error(), text))  \
		TH_LOG("the message was: %s", marklock_error()); \
	} while (0)

#endif /* SELFTESTS_ERRORS_H */
