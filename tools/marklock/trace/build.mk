# SPDX-License-Identifier: MIT
# The BPF program that is built into `marklock trace`.

CLANG ?= clang
BPFTOOL ?= PATH="$$PATH:/usr/sbin" bpftool

TRACE_BPF_SRC := tools/marklock/trace/bpf/profile.bpf.c
TRACE_OBJ_DIR := $(BUILD)/obj/tools/marklock/trace
TRACE_SKELETON := $(TRACE_OBJ_DIR)/profile.skel.h

# libstdc++ demangles.
COMMAND_LIBS += -lbpf -ldw -lelf -lstdc++

# The target has no headers of its own, and takes those of the machine that $(CC) compiles for.
bpf_machine = $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g -Iuapi $(ML_WARNINGS) -Wno-unused-parameter \
	-D__$(bpf_machine)__ -idirafter /usr/include/$(shell $(CC) -print-multiarch)

$(TRACE_OBJ_DIR)/profile.bpf.o: $(TRACE_BPF_SRC) | need-build need-tools
	$(call step,BPF) $(CLANG) $(BPF_FLAGS) -MMD -MP -c -o $@ $<

# Linking leaves out the DWARF.
$(TRACE_SKELETON): $(TRACE_OBJ_DIR)/profile.bpf.o
	$(call step,SKEL) $(BPFTOOL) gen object $(@:.skel.h=.o) $< && \
		$(BPFTOOL) gen skeleton $(@:.skel.h=.o) name profile_bpf >$@

# As a system header it is in no list of dependencies, so it is named here.
TRACE_LOADER := $(BUILD)/obj/tools/marklock/trace/tracer.o tidy/tools/marklock/trace/tracer.c
$(TRACE_LOADER): $(TRACE_SKELETON)
$(TRACE_LOADER): ML_CPPFLAGS += -isystem $(TRACE_OBJ_DIR)

# The program's bytes are too long a string for sparse, which gets a copy without them.
$(TRACE_OBJ_DIR)/sparse/profile.skel.h: $(TRACE_SKELETON)
	$(call step,SED) sed -E '/^\\[0x]/{/";$$/!d; s/.*/";/}' $< >$@

sparse-user: $(TRACE_OBJ_DIR)/sparse/profile.skel.h
sparse-user: ML_CPPFLAGS += -isystem $(TRACE_OBJ_DIR)/sparse

# The analyser takes it that libbpf, being in a system header, frees nothing of the skeleton's.
tidy/tools/marklock/trace/tracer.c: TIDY += --checks=-clang-analyzer-unix.Malloc

.PHONY: tidy/$(TRACE_BPF_SRC)

lint-tidy: tidy/$(TRACE_BPF_SRC)
tidy/$(TRACE_BPF_SRC): | need-build need-tools need-lint
	@$(TIDY) $(TRACE_BPF_SRC) -- $(BPF_FLAGS) -fno-caret-diagnostics
