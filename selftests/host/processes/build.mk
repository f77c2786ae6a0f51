# SPDX-License-Identifier: GPL-2.0
# The programs of host/processes.sh and kmod/criu/checkpoints.sh.

PROCESSES := selftests/host/processes
PROCESSES_PROGS := $(addprefix $(BUILD)/selftests/processes-,allocator checkpointed emulated)
PLUGIN_SRCS := $(PROCESSES)/plugin.c $(PROCESSES)/plugin.h
PLUGIN_FLAGS = $(ML_CPPFLAGS) $(ML_CFLAGS) -shared -fPIC -o $@ $<

USER_SRCS += $(wildcard $(PROCESSES)/*.c)

$(BUILD)/selftests/processes-allocator: PROCESSES_LIBS := -lurcu-bp
$(PROCESSES_PROGS): $(BUILD)/selftests/processes-%: $(BUILD)/obj/$(PROCESSES)/%.o \
		$(BUILD)/obj/selftests/support.a $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(TEST_LINK) $(PROCESSES_LIBS)

$(BUILD)/selftests/processes-loader: $(PROCESSES)/loader.c $(PROCESSES)/plugin.h
	$(call step,CC) $(CC) $(ML_CPPFLAGS) $(ML_CFLAGS) -o $@ $<

$(BUILD)/selftests/processes-shared.so: $(PLUGIN_SRCS) $(LIB_SO)
	$(call step,CC) $(CC) $(PLUGIN_FLAGS) $(ML_LDLIBS)

$(BUILD)/selftests/processes-static.so: $(PLUGIN_SRCS) $(LIB_A)
	$(call step,CC) $(CC) $(PLUGIN_FLAGS) $(LIB_A)

# musl-gcc has no kernel headers, so those of the system come after its own.
MUSL_HERE = musl-gcc $(ML_CPPFLAGS) -std=gnu11 -idirafter /usr/include \
	-idirafter /usr/include/$(shell gcc -print-multiarch)

$(BUILD)/selftests/processes-musl-loader: $(PROCESSES)/loader.c $(PROCESSES)/plugin.h | need-test
	$(call step,CC) $(MUSL_HERE) -o $@ $<

$(BUILD)/selftests/processes-musl.so: $(PLUGIN_SRCS) $(LIB_A) | need-test
	$(call step,CC) $(MUSL_HERE) -shared -fPIC -o $@ $< $(LIB_SRCS)

selftests: $(PROCESSES_PROGS) $(addprefix $(BUILD)/selftests/processes-,loader shared.so \
	static.so musl-loader musl.so)
