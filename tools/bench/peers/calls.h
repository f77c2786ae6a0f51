/* SPDX-License-Identifier: MIT */
/* A template, to follow loops.h, that defines `calls` for one lock. */

static void call_await(void *monitor)
{
	await(monitor);
}

static void call_notify(void *monitor)
{
	notify(monitor);
}

static void call_notify_all(void *monitor)
{
	notify_all(monitor);
}

static const struct monitor_calls calls = {
	.await = call_await,
	.notify = call_notify,
	.notify_all = call_notify_all,
};
