# SPDX-License-Identifier: MIT
# The examples, one program a file.

EXAMPLE_SRCS := $(wildcard tools/examples/*.c)
EXAMPLES := $(EXAMPLE_SRCS:tools/%.c=$(BUILD)/%)

all: $(EXAMPLES)

$(EXAMPLES): $(BUILD)/%: $(BUILD)/obj/tools/%.o $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $@ $< $(ML_LDLIBS)

.PHONY: demo
demo: $(BUILD)/examples/jobqueue
	$<
