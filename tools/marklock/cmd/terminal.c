// SPDX-License-Identifier: MIT
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

#include "cmd/terminal.h"
#include "util/fail.h"

#define HIDE_CURSOR "\033[?25l"
#define SHOW_CURSOR "\033[?25h"
#define HOME	    "\033[H"
#define CLEAR_LINE  "\033[K"
#define CLEAR_BELOW "\033[J"

enum source {
	SIGNALS,
	KEYS,
	NR_SOURCES
};

static struct pollfd sources[NR_SOURCES] = { { -1, POLLIN, 0 }, { -1, POLLIN, 0 } };
static struct termios usual;

bool terminal_possible(void)
{
	return isatty(STDOUT_FILENO) && strcmp(getenv("TERM") ?: "dumb", "dumb");
}

static void take_over(void)
{
	struct termios by_key;

	if (!tcgetattr(STDIN_FILENO, &usual)) {
		by_key = usual;
		by_key.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
		by_key.c_cc[VMIN] = 1;
		by_key.c_cc[VTIME] = 0;
		tcsetattr(STDIN_FILENO, TCSANOW, &by_key);
		sources[KEYS].fd = STDIN_FILENO;
	}
	fputs(HIDE_CURSOR, stdout);
}

static void give_back(void)
{
	if (sources[KEYS].fd >= 0)
		tcsetattr(STDIN_FILENO, TCSANOW, &usual);
	fputs(SHOW_CURSOR, stdout);
	fflush(stdout);
}

int terminal_open(void)
{
	static const int caught[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGWINCH };
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < sizeof(caught) / sizeof(caught[0]); i++)
		sigaddset(&set, caught[i]);
	sigprocmask(SIG_BLOCK, &set, NULL);
	sources[SIGNALS].fd = signalfd(-1, &set, SFD_CLOEXEC);
	if (sources[SIGNALS].fd < 0 || atexit(give_back))
		return fail(STATUS_FAILED, "cannot set up the terminal: %m");
	take_over();
	return STATUS_OK;
}

static enum terminal_event on_signal(void)
{
	struct signalfd_siginfo info;

	if (read(sources[SIGNALS].fd, &info, sizeof(info)) != sizeof(info))
		return TERMINAL_QUIT;
	if (info.ssi_signo == SIGTSTP) {
		give_back();
		raise(SIGSTOP);
		take_over();
		return TERMINAL_REDRAW;
	}
	return info.ssi_signo == SIGWINCH ? TERMINAL_REDRAW : TERMINAL_QUIT;
}

static enum terminal_event on_key(void)
{
	char key;

	if (read(STDIN_FILENO, &key, 1) != 1 || key == 'q' || key == 'Q')
		return TERMINAL_QUIT;
	return TERMINAL_REDRAW;
}

enum terminal_event terminal_wait(uint64_t ns)
{
	const struct timespec limit = { (time_t)(ns / 1000000000), (long)(ns % 1000000000) };

	if (ppoll(sources, NR_SOURCES, &limit, NULL) <= 0)
		return TERMINAL_NOTHING;
	return sources[SIGNALS].revents ? on_signal() : on_key();
}

/* How many bytes at the start of @line fit in @columns. */
static size_t fitting(const char *line, size_t length, int columns)
{
	mbstate_t state = {};
	size_t taken = 0;

	while (taken < length) {
		wchar_t character;
		size_t size = mbrtowc(&character, line + taken, length - taken, &state);

		if (size > length - taken)
			break;
		columns -= wcwidth(character);
		if (columns < 0)
			break;
		taken += size;
	}
	return taken;
}

/* The last row stays empty, so that nothing scrolls and the shell's prompt has a place. */
void terminal_draw(const char *text)
{
	struct winsize size;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) || !size.ws_row || !size.ws_col)
		size = (struct winsize){ .ws_row = 24, .ws_col = 80 };

	fputs(HOME, stdout);
	for (int row = 1; *text && row < size.ws_row; row++) {
		size_t length = strcspn(text, "\n");

		printf(CLEAR_LINE "%.*s\n", (int)fitting(text, length, size.ws_col), text);
		text += length + (text[length] == '\n');
	}
	fputs(CLEAR_BELOW, stdout);
	fflush(stdout);
}
