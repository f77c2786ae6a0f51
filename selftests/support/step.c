// SPDX-License-Identifier: GPL-2.0
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "step.h"
#include "support.h"

#define INT3 0xccUL

static void (*meanwhile)(void);

void steps_begin(void)
{
	require(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	__asm__ volatile("int3" ::: "memory");
}

__attribute__((noinline)) void steps_end(void)
{
	__asm__ volatile("" ::: "memory");
}

void step_meanwhile(void (*fn)(void))
{
	meanwhile = fn;
}

void step_attach(pid_t child)
{
	int status;

	while (!waitpid(child, &status, meanwhile ? WNOHANG : 0) && meanwhile) {
		meanwhile();
		sched_yield();
	}
	require(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

uintptr_t step_address(pid_t child)
{
	return (uintptr_t)ptrace(PTRACE_PEEKUSER, child, offsetof(struct user, regs.rip), NULL);
}

uint64_t step_peek(pid_t child)
{
	return (uint64_t)ptrace(PTRACE_PEEKTEXT, child, step_address(child), NULL);
}

bool step(pid_t child)
{
	require(!ptrace(PTRACE_SINGLESTEP, child, NULL, NULL));
	step_attach(child);
	return step_address(child) != (uintptr_t)steps_end;
}

/* Returns the byte that was there. */
static unsigned long poke_byte(pid_t child, uintptr_t address, unsigned long byte)
{
	unsigned long old = (unsigned long)ptrace(PTRACE_PEEKTEXT, child, address, NULL);

	require(!ptrace(PTRACE_POKETEXT, child, address, (old & ~0xffUL) | byte));
	return old & 0xff;
}

bool step_to(pid_t child, uintptr_t address)
{
	unsigned long at_target = poke_byte(child, address, INT3);
	unsigned long at_end = poke_byte(child, (uintptr_t)steps_end, INT3);
	uintptr_t reached;

	require(!ptrace(PTRACE_CONT, child, NULL, NULL));
	step_attach(child);
	reached = step_address(child) - 1;
	require(!ptrace(PTRACE_POKEUSER, child, offsetof(struct user, regs.rip), reached));
	poke_byte(child, (uintptr_t)steps_end, at_end);
	poke_byte(child, address, at_target);
	return reached != (uintptr_t)steps_end;
}

void step_detach(pid_t child, int signal)
{
	require(!ptrace(PTRACE_DETACH, child, NULL, (long)signal));
}
