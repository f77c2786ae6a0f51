# SPDX-License-Identifier: GPL-2.0
# Workloads whose answer is known, for the tests of the tools.

PLANTED := $(BUILD)/selftests/planted
PLANTED_SRCS := $(addprefix selftests/tools/workloads/,planted.c stage.c)
PLANTED_OBJS := $(call test_objs,$(PLANTED_SRCS))

USER_SRCS += $(PLANTED_SRCS)

selftests: $(PLANTED)

# Tests look for its functions in stacks, and at its variables in a debugger.
KEEP_FRAMES := -g -fno-omit-frame-pointer -fno-optimize-sibling-calls
$(PLANTED_OBJS): OBJ_FLAGS = $(TEST_CPPFLAGS) $(KEEP_FRAMES)

$(PLANTED): $(PLANTED_OBJS) $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

# The workloads of the tracing tests. The second has the library in it, and no frame pointers.

TRACED := $(BUILD)/selftests/traced
TRACED_SRCS := selftests/tools/workloads/traced.c
TRACED_OBJS := $(call test_objs,$(TRACED_SRCS))
TRACED_STAGE := $(call test_objs,selftests/tools/workloads/stage.c) $(SUPPORT)

USER_SRCS += $(TRACED_SRCS)

selftests: $(TRACED) $(TRACED)-static

$(TRACED_OBJS): OBJ_FLAGS = $(TEST_CPPFLAGS) $(KEEP_FRAMES) -O2

$(TRACED): $(TRACED_OBJS) $(TRACED_STAGE) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

$(TRACED)-static: $(TRACED_SRCS) $(TRACED_STAGE) $(LIB_A)
	$(call step,CC) $(CC) $(ML_CPPFLAGS) $(TEST_CPPFLAGS) $(ML_CFLAGS) -g0 -no-pie \
		-fomit-frame-pointer $(LDFLAGS) -o $@ $^ -lseccomp
