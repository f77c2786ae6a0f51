// SPDX-License-Identifier: GPL-2.0
#include <elf.h>
#include <sched.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "step.h"
#include "support.h"

/* The breakpoint instruction, and how far past it the child stops. */
#if defined(__x86_64__)
#define TRAP	  "int3"
#define TRAP_CODE 0xccUL
#define TRAP_SIZE 1
#define TRAP_SKID 1
#define PC	  rip
#elif defined(__aarch64__)
#define TRAP	  "brk #0"
#define TRAP_CODE 0xd4200000UL
#define TRAP_SIZE 4
#define TRAP_SKID 0
#define PC	  pc
#else
#error "no breakpoint is known for this architecture"
#endif

#define TRAP_MASK ((1UL << 8 * TRAP_SIZE) - 1)

static void (*meanwhile)(void);

void steps_begin(void)
{
	require(!ptrace(PTRACE_TRACEME, 0, NULL, NULL));
	__asm__ volatile(TRAP ::: "memory");
}

__attribute__((noinline)) void steps_end(void)
{
	__asm__ volatile("" ::: "memory");
}

void step_meanwhile(void (*fn)(void))
{
	meanwhile = fn;
}

static void await_trap(pid_t child)
{
	int status;

	while (!waitpid(child, &status, meanwhile ? WNOHANG : 0) && meanwhile) {
		meanwhile();
		sched_yield();
	}
	require(WIFSTOPPED(status) && WSTOPSIG(status) == SIGTRAP);
}

static struct user_regs_struct registers_of(pid_t child)
{
	struct user_regs_struct regs;
	struct iovec vector = { &regs, sizeof(regs) };

	require(!ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &vector));
	return regs;
}

/* Waits for a breakpoint, and has the child go on from @offset bytes after its address. */
static uintptr_t await_breakpoint(pid_t child, size_t offset)
{
	struct user_regs_struct regs;
	struct iovec vector = { &regs, sizeof(regs) };

	await_trap(child);
	regs = registers_of(child);
	regs.PC = regs.PC - TRAP_SKID + offset;
	require(!ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &vector));
	return regs.PC;
}

void step_attach(pid_t child)
{
	expect_rescues();
	await_breakpoint(child, TRAP_SIZE);
}

uintptr_t step_address(pid_t child)
{
	return registers_of(child).PC;
}

uint64_t step_peek(pid_t child)
{
	return (uint64_t)ptrace(PTRACE_PEEKTEXT, child, step_address(child), NULL);
}

bool step(pid_t child)
{
	require(!ptrace(PTRACE_SINGLESTEP, child, NULL, NULL));
	await_trap(child);
	return step_address(child) != (uintptr_t)steps_end;
}

/* Returns the code that was there. */
static unsigned long poke(pid_t child, uintptr_t address, unsigned long code)
{
	unsigned long old = (unsigned long)ptrace(PTRACE_PEEKTEXT, child, address, NULL);

	require(!ptrace(PTRACE_POKETEXT, child, address, (old & ~TRAP_MASK) | code));
	return old & TRAP_MASK;
}

bool step_to(pid_t child, uintptr_t address)
{
	unsigned long at_target = poke(child, address, TRAP_CODE);
	unsigned long at_end = poke(child, (uintptr_t)steps_end, TRAP_CODE);
	uintptr_t reached;

	require(!ptrace(PTRACE_CONT, child, NULL, NULL));
	reached = await_breakpoint(child, 0);
	poke(child, (uintptr_t)steps_end, at_end);
	poke(child, address, at_target);
	return reached != (uintptr_t)steps_end;
}

void step_detach(pid_t child, int signal)
{
	require(!ptrace(PTRACE_DETACH, child, NULL, (long)signal));
}
