// SPDX-License-Identifier: MIT
/*
 * Deciding, once, whether this process's mutexes go on marklock or all stay with glibc.
 *
 * The library is linked with -z initfirst, so the decision comes before any other library's
 * constructor can look a function up. Not even libc's has run: there is no environment and no
 * stdio, and the process has one thread. An allocator that the dynamic linker calls may lock a
 * mutex earlier still, so every entry point asks preload_on().
 */
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/tsan.h"
#include "domain/beacon.h"
#include "preload/preload.h"

EXPORT const char *__asan_default_options(void);

u32 preload_off = 1;
const struct link_map *preload_libc;

static size_t length_of(const char *text)
{
	const volatile char *end = text; /* or the compiler calls strlen() */

	while (*end)
		end++;
	return (size_t)(end - text);
}

static void explain(const char *object, const char *obstacle)
{
	const char *parts[] = { "marklock: ", object, obstacle, ", so mutexes stay with glibc\n" };
	struct iovec line[ARRAY_SIZE(parts)];

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		line[i] = (struct iovec){ (void *)parts[i], length_of(parts[i]) };
	ml_syscall(SYS_writev, STDERR_FILENO, (long)line, ARRAY_SIZE(line), 0, 0, 0);
}

/* Why some code could get at glibc's functions all the same, or NULL. Sets @culprit to its name. */
static const char *find_bypass(const char **culprit)
{
	bool after_this = false;

	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
		struct symbols symbols = symbols_of(object);

		*culprit = *object->l_name ? object->l_name : "the program";
		if (object == preload_libc && !after_this)
			return " was loaded before the preload";
		/* Of several that ask for it, the one that was loaded last gets its way. */
		if (symbols.init_first && after_this)
			return " is initialised before the preload";
		if (symbols_import(&symbols, "dlmopen"))
			return " uses dlmopen()";
		after_this |= object->l_ld == _DYNAMIC;
	}
	*culprit = "";
	return NULL;
}

static const struct link_map *find_libc(void)
{
	for (const struct link_map *object = _r_debug.r_map; object; object = object->l_next) {
		struct symbols symbols = symbols_of(object);

		if (symbols_soname_is(&symbols, LIBC_SONAME))
			return object;
	}
	ml_die("the preload needs " LIBC_SONAME, ENOENT);
}

/* Take over from glibc if that is safe, and otherwise say why not. */
static bool take_over(void)
{
	struct symbols libc = symbols_of(preload_libc);
	const char *culprit, *obstacle = find_bypass(&culprit);

	glibc_find(&libc);
	if (!obstacle && ml_tsan_present())
		obstacle = "ThreadSanitizer is in use";
	obstacle = obstacle			 ?:
			   layout_learn(&libc)	 ?:
			   process_watch_forks() ?:
						   glibc_redirect(&libc, true);
	if (obstacle)
		explain(culprit, obstacle);
	return !obstacle;
}

/* The slow path of preload_on(). */
bool preload_start(void)
{
	if (!preload_libc) {
		ML_SAVE_ERRNO_NO_CANCEL;

		preload_libc = find_libc();
		preload_off = !take_over();
		ml_beacon[ML_BEACON_BYPASSED] = preload_off;
		glibc_find_next(!preload_off);
	}
	return !preload_off;
}

/* It runs before the core's constructors, which have the same priority and are linked later. */
__attribute__((constructor(101))) static void start_first(int argc unused_arg,
							  char **argv unused_arg, char **envp)
{
	/* As libc's constructor will. The core's may call interposers that read the environment. */
	if (!environ)
		environ = envp;
	if (preload_on())
		report_start();
}

/* AddressSanitizer wants to be the first library, lest another hide its malloc(). This has none. */
const char *__asan_default_options(void)
{
	return "verify_asan_link_order=0";
}
