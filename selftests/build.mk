# SPDX-License-Identifier: GPL-2.0
# The selftests, one program a file. selftests/run says which files are tests, and where they run.

HARNESS := $(CACHE)/kselftest/kselftest_harness.h
TEST_CPPFLAGS := -iquote selftests -isystem $(dir $(HARNESS))

TEST_FOLDERS := $(dir $(wildcard selftests/*/runs-on selftests/*/*/runs-on))
PROGRAM_FOLDERS := $(filter-out $(dir $(wildcard $(TEST_FOLDERS:=run.sh))),$(TEST_FOLDERS))

TEST_C_SRCS := $(wildcard $(PROGRAM_FOLDERS:=*.c))
TEST_CXX_SRCS := $(wildcard $(PROGRAM_FOLDERS:=*.cc))
SUPPORT_SRCS := $(wildcard selftests/support/*.c)
REPLAY_SRCS := $(wildcard selftests/hotspot/replay/*.c)
PEER_SRCS := $(wildcard selftests/lib/compat/*.c)
TSAN_SRCS := $(wildcard selftests/tools/tsan/*.c)
TEST_SRCS := $(TEST_C_SRCS) $(TEST_CXX_SRCS) $(SUPPORT_SRCS) $(REPLAY_SRCS) $(PEER_SRCS) \
	$(TSAN_SRCS)

test_objs = $(patsubst %,$(BUILD)/obj/%.o,$(basename $(1)))

test_progs = $(addprefix $(BUILD)/selftests/,$(basename $(notdir $(1))))

# $(call programs_on,PLACE): the names, as FOLDER/NAME, of the test programs that run there.
programs_on = $(foreach source,$(TEST_C_SRCS) $(TEST_CXX_SRCS), \
	$(if $(filter $(1),$(file <$(dir $(source))runs-on)),$(basename $(source:selftests/%=%))))

TEST_C_PROGS := $(call test_progs,$(TEST_C_SRCS))
TEST_CXX_PROGS := $(call test_progs,$(TEST_CXX_SRCS))
REPLAY := $(BUILD)/selftests/replay
SUPPORT := $(BUILD)/obj/selftests/support.a

TEST_LINK = $(LDFLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) $(ML_LDLIBS) -lseccomp

$(HARNESS): | need-test
	@selftests/vm/fetch $(@D) harness

$(BUILD)/obj/selftests/%.o: OBJ_FLAGS = $(TEST_CPPFLAGS)
$(call test_objs,$(TEST_SRCS)): $(HARNESS) | need-test

$(SUPPORT): $(call test_objs,$(SUPPORT_SRCS))
	$(call step,AR) rm -f $@; $(AR) rcs $@ $^

namesakes = $(filter $(addprefix %/$(basename $(notdir $(1))),.c .cc),$(TEST_C_SRCS) $(TEST_CXX_SRCS))

$(foreach source,$(TEST_C_SRCS) $(TEST_CXX_SRCS), \
	$(if $(word 2,$(call namesakes,$(source))), \
		$(error two test programs have one name: $(call namesakes,$(source)))) \
	$(eval $(call test_progs,$(source)): $(call test_objs,$(source))))

$(TEST_C_PROGS): $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

$(TEST_CXX_PROGS): $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CXX) $(ML_CXXFLAGS) $(TEST_LINK)

$(BUILD)/selftests/replay: $(call test_objs,$(REPLAY_SRCS)) $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

# For programs that cannot have the sanitizers of this BUILD, if it has any.
UNSANITIZED_CFLAGS = $(filter-out -fsanitize=%,$(ML_CFLAGS))

# The peers of compat. The 32-bit one is static, so that it needs no i386 library at run time.
PEERS := $(addprefix $(BUILD)/selftests/compat-peer,32 64)
PEER32_ARCH := i386
PEER32_TRIPLET := i386-linux-gnu
PEER32_CC = $(CC) -m32
PEER32_ROOT := $(CACHE)/root/$(PEER32_ARCH)
PEER32_OBJS := $(patsubst %.c,$(BUILD)/obj/peer32/%.o,$(LIB_SRCS) $(PEER_SRCS) \
	selftests/support/support.c)

$(PEER32_ROOT):
	@selftests/vm/fetch $@ files $(PEER32_ARCH) linux-libc-dev systemtap-sdt-dev

$(PEER32_OBJS): $(BUILD)/obj/peer32/%.o: %.c | $(PEER32_ROOT) need-build need-test
	$(call step,CC) $(PEER32_CC) $(ML_CPPFLAGS) -iquote selftests $(UNSANITIZED_CFLAGS) \
		-MMD -MP -c -o $@ $< \
		$(addprefix -isystem $(PEER32_ROOT)/usr/include/,. $(PEER32_TRIPLET))

-include $(wildcard $(PEER32_OBJS:.o=.d))

$(BUILD)/selftests/compat-peer32: $(PEER32_OBJS)
	$(call step,LD) $(PEER32_CC) -static $(UNSANITIZED_CFLAGS) -o $@ $^

$(BUILD)/selftests/compat-peer64: $(call test_objs,$(PEER_SRCS)) $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK)

$(BUILD)/selftests/compat: | $(PEERS)

# The programs of tsan.sh. Only they are instrumented, and the library is not.
TSAN_PROGS := $(addprefix $(BUILD)/selftests/tsan-,inline no-inline)

$(BUILD)/selftests/tsan-no-inline: TSAN_CPPFLAGS := -DMARKLOCK_NO_INLINE
$(TSAN_PROGS): $(TSAN_SRCS) selftests/support/support.c selftests/support/support.h $(LIB_SO)
	$(call step,CC) $(CC) $(ML_CPPFLAGS) $(TEST_CPPFLAGS) $(TSAN_CPPFLAGS) \
		$(UNSANITIZED_CFLAGS) -g -fsanitize=thread -o $@ $(filter %.c,$^) $(ML_LDLIBS)

.PHONY: selftests test-programs test test-host test-vm test-sanitizers

test-programs: $(TEST_C_PROGS) $(TEST_CXX_PROGS) $(REPLAY)

selftests: test-programs $(TSAN_PROGS)

run_tests = BUILD=$(BUILD) TESTS='$(TESTS)' selftests/run

test: all selftests $(KERNELS:%=$(CACHE)/kmod/%/marklock.ko) | need-vm
	@$(run_tests) host $(KERNELS)

test-host: all selftests
	@$(run_tests) host

test-vm: all selftests $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-vm
	@$(run_tests) $(KERNEL)

# The programs that run on the host and in guests alike, but for:
#   fast_path           counts instructions, and forbids the system calls that a sanitizer makes
#   host_process        limits the address space, of which AddressSanitizer needs terabytes
#   the others          single-step, and would step through each of the sanitizers' checks
UNSANITIZABLE := lib/fast_path lib/host_process lib/format1 stress/every_instruction \
	stress/open_and_close
SANITIZED := $(filter-out $(UNSANITIZABLE),$(filter $(call programs_on,guest),$(call programs_on,host)))
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
# Tests end threads by the bare system call, which leaves AddressSanitizer's thread-specific data
# behind. It aborts if glibc then gives that stack to a new thread.
SANITIZER_ENV := GLIBC_TUNABLES=glibc.pthread.stack_cache_size=0

test-sanitizers:
	@$(MAKE) BUILD=$(BUILD)/sanitizers CFLAGS='-O1 -g $(SANITIZERS)' all test-programs
	@$(SANITIZER_ENV) BUILD=$(BUILD)/sanitizers TESTS='$(or $(TESTS),$(SANITIZED))' \
		selftests/run host
