# SPDX-License-Identifier: GPL-2.0
# The programs of run.sh and guest/run.sh. They know nothing of the preload.

PRELOAD_TEST_SRCS := $(wildcard selftests/preload/*.c selftests/preload/*.cc)
PRELOAD_TESTS := $(addprefix $(BUILD)/selftests/preload-,mutex cond process planted sqlite)

USER_SRCS += $(PRELOAD_TEST_SRCS)

selftests: $(PRELOAD_TESTS)

$(call test_objs,$(PRELOAD_TEST_SRCS)): OBJ_FLAGS = $(TEST_CPPFLAGS) -g
$(call test_objs,$(PRELOAD_TEST_SRCS)): $(HARNESS) | need-test

$(PRELOAD_TESTS): $(BUILD)/selftests/preload-%: $(BUILD)/obj/selftests/preload/%.o \
		$(BUILD)/obj/selftests/preload/actor.o $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CXX) $(ML_CXXFLAGS) -Wl,--as-needed $(TEST_LINK) -lsqlite3
