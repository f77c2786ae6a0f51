/* SPDX-License-Identifier: MIT */
/* The exit statuses. A function that "returns a status" has printed the reason for any but STATUS_OK. */
#ifndef UTIL_STATUS_H
#define UTIL_STATUS_H

enum status {
	STATUS_OK,
	STATUS_FOUND, /* a deadlock, or for `hold` another holder */
	STATUS_USAGE,
	STATUS_FAILED,
	STATUS_NO_MODULE,
	STATUS_NO_PRIVILEGE,
	STATUS_PARTIAL, /* no deadlock, in a view that could have missed one */
};

#endif /* UTIL_STATUS_H */
