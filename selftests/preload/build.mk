# SPDX-License-Identifier: GPL-2.0
# The programs of the scripts here. They know nothing of the preload.

PRELOAD_TEST_SRCS := $(wildcard selftests/preload/*.c selftests/preload/*.cc selftests/preload/libs/*.c*)
PRELOAD_TESTS := $(addprefix $(BUILD)/selftests/preload-,mutex cond process rwlock planted sleepers sqlite)

USER_SRCS += $(PRELOAD_TEST_SRCS)

selftests: $(PRELOAD_TESTS)

$(call test_objs,$(PRELOAD_TEST_SRCS)): OBJ_FLAGS = $(TEST_CPPFLAGS) -g
$(call test_objs,$(PRELOAD_TEST_SRCS)): $(HARNESS) | need-test

$(PRELOAD_TESTS): $(BUILD)/selftests/preload-%: $(BUILD)/obj/selftests/preload/%.o \
		$(BUILD)/obj/selftests/preload/actor.o $(SUPPORT) $(LIB_SO)
	$(call step,LD) $(CXX) $(ML_CXXFLAGS) -Wl,--as-needed $(TEST_LINK) -lsqlite3

# What hosts.sh loads beside the preload. Sanitizers would change which library comes first.
PRELOAD_LIBS := $(BUILD)/selftests/preload-libs
PRELOAD_MOCKS := $(addprefix $(PRELOAD_LIBS)/libmock-,moved.so in-front.so mutex.so)
PRELOAD_C_LIBS := $(PRELOAD_MOCKS) $(addprefix $(PRELOAD_LIBS)/lib,preload-dependency.so \
	preload-early.so interposer.so interposer-first.so no-memory.so)
PRELOAD_LIB_FLAGS = $(ML_CPPFLAGS) -iquote selftests -shared -fPIC -Wl,-rpath,'$$ORIGIN'

selftests: $(PRELOAD_C_LIBS) $(BUILD)/selftests/preload-bypass $(BUILD)/selftests/preload-probe

$(PRELOAD_MOCKS): selftests/preload/libs/mock_glibc.c lib/preload/symbols.c lib/preload/symbols.h
$(PRELOAD_LIBS)/libpreload-dependency.so: selftests/preload/libs/dependency.c
$(PRELOAD_LIBS)/libno-memory.so: selftests/preload/libs/no_memory.c
$(PRELOAD_LIBS)/libpreload-early.so: selftests/preload/libs/early.c
$(PRELOAD_LIBS)/libinterposer.so $(PRELOAD_LIBS)/libinterposer-first.so: \
	selftests/preload/libs/interposer.c

$(PRELOAD_LIBS)/libmock-in-front.so: VARIANT = -DFLAGS_WORD=0
$(PRELOAD_LIBS)/libmock-mutex.so: VARIANT = -DMARK_MUTEXES=1
$(PRELOAD_LIBS)/libinterposer-first.so: VARIANT = -Wl,-z,initfirst

# -fno-plt: the mock makes calls before the procedure linkage table has been relocated.
$(PRELOAD_C_LIBS): selftests/preload/game.h
	$(call step,LD) $(CC) $(PRELOAD_LIB_FLAGS) $(UNSANITIZED_CFLAGS) -fno-plt $(VARIANT) -o $@ \
		$(filter selftests/%.c,$^)

$(PRELOAD_LIBS)/libpreload-plugin.so: selftests/preload/libs/plugin.cc selftests/preload/game.h \
		$(PRELOAD_LIBS)/libpreload-dependency.so
	$(call step,LD) $(CXX) $(PRELOAD_LIB_FLAGS) $(filter-out -fsanitize=%,$(ML_CXXFLAGS)) -o $@ $< \
		-L$(@D) -Wl,--no-as-needed -lpreload-dependency

$(BUILD)/selftests/preload-bypass: $(BUILD)/obj/selftests/preload/bypass.o $(SUPPORT) $(LIB_SO) \
		$(PRELOAD_LIBS)/libpreload-early.so $(PRELOAD_LIBS)/libpreload-plugin.so
	$(call step,LD) $(CC) $(ML_CFLAGS) -Wl,--as-needed $(TEST_LINK) -L$(PRELOAD_LIBS) \
		-lpreload-early -Wl,-rpath,'$$ORIGIN/preload-libs'

$(BUILD)/selftests/preload-probe: selftests/preload/probe.c selftests/preload/game.h
	$(call step,LD) $(CC) $(ML_CPPFLAGS) $(UNSANITIZED_CFLAGS) -o $@ $<
