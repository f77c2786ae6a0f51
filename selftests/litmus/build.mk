# SPDX-License-Identifier: GPL-2.0
# The litmus tests have their own copy of the library, whose atomics are traced.

# inline.c must be the first to include marklock.h. The tests inline and trace the same code.
TRACED_OBJS := $(patsubst %.c,$(BUILD)/obj/traced/%.o,$(filter-out lib/api/inline.c,$(LIB_SRCS)))
TRACE_SRC := selftests/litmus/trace/trace.c
TRACE_OBJ := $(call test_objs,$(TRACE_SRC))

USER_SRCS += $(TRACE_SRC)

$(TRACED_OBJS): $(BUILD)/obj/traced/%.o: %.c | need-build
	$(call step,CC) $(CC) $(ML_CPPFLAGS) -include selftests/litmus/trace/atomics.h \
		$(ML_CFLAGS) -O0 -MMD -MP -c -o $@ $<

-include $(wildcard $(TRACED_OBJS:.o=.d))

$(BUILD)/selftests/litmus: $(TRACED_OBJS) $(TRACE_OBJ) $(BUILD)/obj/lib/api/inline.o
$(BUILD)/selftests/litmus: private ML_LDLIBS := -pthread

TRACED_HANDSHAKE := $(BUILD)/obj/traced/kmod/handshake.o

# kernel.h stands in for all that it includes.
$(TRACED_HANDSHAKE): kmod/handshake.c $(wildcard selftests/litmus/trace/*.h) | need-build
	$(call step,CC) sed 's/^#include.*//' $< | $(CC) -include selftests/litmus/trace/kernel.h \
		$(ML_CFLAGS) -Wno-unused-parameter -c -o $@ -x c -

$(BUILD)/selftests/litmus_module: $(TRACED_HANDSHAKE) $(TRACE_OBJ)
