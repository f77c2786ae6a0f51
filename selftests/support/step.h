/* SPDX-License-Identifier: GPL-2.0 */
/* Running a child one instruction at a time, with ptrace(2). */
#ifndef SELFTESTS_STEP_H
#define SELFTESTS_STEP_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* In the child: around the stretch to step through. */
void steps_begin(void);
void steps_end(void);

/* In the parent: wait for the child's steps_begin(). */
void step_attach(pid_t child);
/* Called again and again while the child runs, in case it is waiting for the parent. */
void step_meanwhile(void (*fn)(void));
/* Run one instruction. False once the child has come to steps_end(). */
bool step(pid_t child);
/* Run at full speed up to @address. False if the child came to steps_end() first. */
bool step_to(pid_t child, uintptr_t address);
/* Where the child is about to run, and the first bytes there. */
uintptr_t step_address(pid_t child);
uint64_t step_peek(pid_t child);
/* Let the child go, with a signal unless that is 0. */
void step_detach(pid_t child, int signal);

#endif /* SELFTESTS_STEP_H */
