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

# The workloads for the reader of private memory, with no symbols and no unused section.

INWARD := $(BUILD)/selftests/inward
INWARD_SRCS := selftests/tools/workloads/inward.c
INWARD_OBJS := $(call test_objs,$(INWARD_SRCS))

USER_SRCS += $(INWARD_SRCS)

selftests: $(INWARD) $(PLANTED)-static

$(INWARD): $(INWARD_OBJS) $(TRACED_STAGE) $(LIB_A)
	$(call step,LD) $(CC) $(ML_CFLAGS) -s -Wl,--gc-sections $(LDFLAGS) -o $@ $^ -lseccomp

$(PLANTED)-static: $(PLANTED_OBJS) $(SUPPORT) $(LIB_A)
	$(call step,LD) $(CC) $(ML_CFLAGS) -s -Wl,--gc-sections -no-pie $(LDFLAGS) -o $@ $^ -lseccomp

# A 32-bit one, which is static like compat's peer.
HOLDER32_SRCS := selftests/tools/workloads/holder32.c

USER_SRCS += $(HOLDER32_SRCS)

selftests: $(BUILD)/selftests/holder32

$(BUILD)/selftests/holder32: $(HOLDER32_SRCS) $(filter $(BUILD)/obj/peer32/lib/%,$(PEER32_OBJS))
	$(call step,CC) $(PEER32_CC) $(ML_CPPFLAGS) $(UNSANITIZED_CFLAGS) -s -static -o $@ $^ \
		$(addprefix -isystem $(PEER32_ROOT)/usr/include/,. $(PEER32_TRIPLET))
