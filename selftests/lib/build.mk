# SPDX-License-Identifier: GPL-2.0
# The checked library: the same sources with their assertions, which the test programs run on.

CHECKED_LIB := $(BUILD)/checked/$(LIB_SONAME)
CHECKED_OBJS := $(LIB_SRCS:%.c=$(BUILD)/obj/checked/%.o)

PRODUCTS += checked

# These run on the library as it is installed. They count or step through its instructions, or
# scribble on a region's tables, which then break the invariants by design.
UNCHECKED := buckets fast_path every_instruction format1 forward open_and_close region_file
CHECKED_PROGS := $(filter-out $(UNCHECKED:%=$(BUILD)/selftests/%), \
	$(TEST_C_PROGS) $(TEST_CXX_PROGS) $(REPLAY))

SANITIZED := $(filter-out lib/buckets lib/forward,$(SANITIZED))
# AddressSanitizer itself stops without sched_getaffinity(2), which these filters refuse.
SANITIZED := $(filter-out lib/seccomp,$(SANITIZED))

$(CHECKED_OBJS): $(BUILD)/obj/checked/%.o: %.c | need-build
	$(call step,CC) $(CC) $(ML_CPPFLAGS) -DML_CHECKED $(ML_CFLAGS) -fPIC -fvisibility=hidden \
		-fno-omit-frame-pointer -MMD -MP -c -o $@ $<

-include $(wildcard $(CHECKED_OBJS:.o=.d))

$(CHECKED_LIB): $(CHECKED_OBJS) lib/marklock.map
	$(call step,LD) $(CC) $(ML_CFLAGS) $(LIB_LDFLAGS) $(LDFLAGS) -o $@ $(CHECKED_OBJS)

$(CHECKED_PROGS): | $(CHECKED_LIB)
$(CHECKED_PROGS): private ML_LDLIBS := -Wl,-rpath,'$$ORIGIN/../checked' $(ML_LDLIBS)
