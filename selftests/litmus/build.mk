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

LITMUS_PROGS := $(addprefix $(BUILD)/selftests/,litmus litmus_setup)

$(LITMUS_PROGS): $(TRACED_OBJS) $(TRACE_OBJ) $(BUILD)/obj/lib/api/inline.o
$(LITMUS_PROGS): private ML_LDLIBS := -pthread

TRACED_MODULE := $(BUILD)/obj/traced/kmod/excerpts.o

$(TRACED_MODULE): $(wildcard kmod/*.c selftests/litmus/trace/*.h) selftests/litmus/trace/excerpts \
		| need-build
	$(call step,CC) selftests/litmus/trace/excerpts >$(@:.o=.c) && \
		$(CC) $(ML_CPPFLAGS) -include selftests/litmus/trace/module.h $(ML_CFLAGS) \
		-Wno-unused-parameter -Wno-missing-prototypes -c -o $@ $(@:.o=.c)

$(BUILD)/selftests/litmus_module: $(TRACED_MODULE) $(TRACE_OBJ)
