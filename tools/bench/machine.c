// SPDX-License-Identifier: MIT
#include "machine.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>

#define CPUID_HYPERVISOR_LEAF 0x40000000

/* QEMU's emulator signs the hypervisor leaf, whichever CPU model it presents. */
static bool is_emulated(void)
{
	unsigned int max_leaf, signature[3];

	__cpuid(CPUID_HYPERVISOR_LEAF, max_leaf, signature[0], signature[1], signature[2]);
	return !memcmp(signature, "TCGTCGTCGTCG", sizeof(signature));
}
#else
static bool is_emulated(void)
{
	return false;
}
#endif

/* A hypervisor may hide all but the brand, so the family and the model's number go with the name. */
static void read_cpu_model(struct machine *machine)
{
	FILE *cpuinfo = fopen("/proc/cpuinfo", "r");
	char line[256], name[80] = "", family[8] = "", model[8] = "";

	if (!cpuinfo)
		return;
	while (fgets(line, sizeof(line), cpuinfo) && *line != '\n') {
		if (sscanf(line, "model name : %79[^\n]", name) != 1 &&
		    sscanf(line, "cpu family : %7s", family) != 1)
			sscanf(line, "model : %7s", model);
	}
	fclose(cpuinfo);
	if (*name && *family && *model)
		snprintf(machine->cpu_model, sizeof(machine->cpu_model), "%s (family %s, model %s)",
			 name, family, model);
	else if (*name)
		snprintf(machine->cpu_model, sizeof(machine->cpu_model), "%s", name);
}

static int count_cpus(void)
{
	cpu_set_t allowed;

	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return (int)sysconf(_SC_NPROCESSORS_ONLN);
	return CPU_COUNT(&allowed);
}

struct machine machine_describe(void)
{
	struct machine machine = {
		.cpu_model = "unknown model",
		.cpus = count_cpus(),
		.emulated = is_emulated(),
	};

	read_cpu_model(&machine);
	uname(&machine.kernel);
	return machine;
}
