# SPDX-License-Identifier: GPL-2.0
# The selftests, one program a file. selftests/run says which of them runs where.

HARNESS := $(CACHE)/kselftest/kselftest_harness.h
TEST_CPPFLAGS := -isystem $(dir $(HARNESS))

TEST_C_SRCS := $(wildcard selftests/*.c)
TEST_CXX_SRCS := $(wildcard selftests/*.cc)
SUPPORT_SRCS := $(wildcard selftests/support/*.c)
REPLAY_SRCS := $(wildcard selftests/replay/*.c)
TEST_SRCS := $(TEST_C_SRCS) $(TEST_CXX_SRCS) $(SUPPORT_SRCS) $(REPLAY_SRCS)

test_objs = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

TEST_C_PROGS := $(TEST_C_SRCS:%.c=$(BUILD)/%)
TEST_CXX_PROGS := $(TEST_CXX_SRCS:%.cc=$(BUILD)/%)
REPLAY := $(if $(REPLAY_SRCS),$(BUILD)/selftests/replay)
SUPPORT := $(BUILD)/obj/selftests/support.a

TEST_LINK = $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(ML_LDLIBS) -lseccomp

$(HARNESS): | need-test
	@selftests/guest/fetch harness $(@D)

$(call test_objs,$(TEST_SRCS)): OBJ_FLAGS = $(TEST_CPPFLAGS)
$(call test_objs,$(TEST_SRCS)): $(HARNESS) | need-test

$(SUPPORT): $(call test_objs,$(SUPPORT_SRCS))
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

$(TEST_C_PROGS): $(BUILD)/%: $(BUILD)/obj/%.o $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

$(TEST_CXX_PROGS): $(BUILD)/%: $(BUILD)/obj/%.o $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CXX) $(ML_CXXFLAGS) $(TEST_LINK)

$(BUILD)/selftests/replay: $(call test_objs,$(REPLAY_SRCS)) $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

.PHONY: selftests test test-host test-vm

selftests: $(TEST_C_PROGS) $(TEST_CXX_PROGS) $(REPLAY)

run_tests = BUILD=$(BUILD) TESTS='$(TESTS)' selftests/run

test: all selftests $(KERNELS:%=$(CACHE)/kmod/%/marklock.ko) | need-vm
	@$(run_tests) host $(KERNELS)

test-host: all selftests
	@$(run_tests) host

test-vm: all selftests $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-vm
	@$(run_tests) $(KERNEL)
