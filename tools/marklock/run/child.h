/* SPDX-License-Identifier: MIT */
/* Running a program as a child that gets this process's signals, and ending as it does. */
#ifndef RUN_CHILD_H
#define RUN_CHILD_H

#include <signal.h>

/* As with env(1). Lower statuses are the program's. */
#define STATUS_CANNOT_START 125
#define STATUS_CANNOT_RUN   126
#define STATUS_NOT_FOUND    127

/* Become @program. Returns a status if that fails. */
int program_execute(char **program);

/* Block every signal, as the calls below need. @mask gets the old mask. */
void child_prepare(sigset_t *mask);
/* Start @program with the signal mask @mask. It dies with the caller. Returns -1 after a message. */
pid_t child_start(char **program, const sigset_t *mask);
/* Forward signals to @child until it ends. Returns its wait status. */
int child_supervise(pid_t child);
/* Die of the signal in the wait status @status, or else return its exit status. */
int child_end_like(int status);

#endif /* RUN_CHILD_H */
