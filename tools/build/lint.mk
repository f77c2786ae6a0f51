# SPDX-License-Identifier: MIT
# make lint, and its parts: lint-format, lint-shell, lint-layers, lint-warnings, lint-sparse,
# lint-tidy, and lint-jobs for the benchmark's scripts. tidy/FILE runs clang-tidy on one file.

sources = $(sort $(shell find $(1) -type f \( $(2) \)))

CODE_DIRS := $(wildcard uapi kmod lib selftests tools)
FORMATTED = $(call sources,$(CODE_DIRS),-name '*.[ch]' -o -name '*.cc')
SCRIPTS = $(shell grep -rlE '^#(!.*(/| |/ba)| shellcheck shell=ba)sh( |$$)' .ci $(CODE_DIRS))

USER_SRCS += $(LIB_SRCS) $(EXAMPLE_SRCS) $(BENCH_SOURCES) $(TEST_SRCS)

LINTS := $(addprefix lint-,format shell layers warnings sparse tidy)
TIDY_USER := $(USER_SRCS:%=tidy/%)
TIDY_KMOD := $(KMOD_SRCS:%=tidy/%)
SPARSE_KMOD := $(KERNELS:%=sparse-kmod-%)

.PHONY: format lint $(LINTS) $(TIDY_USER) $(TIDY_KMOD) sparse-user $(SPARSE_KMOD) \
	layers-lib layers-command layers-kmod

lint: $(LINTS)

format: | need-lint
	@clang-format -i $(FORMATTED)

lint-format: | need-lint
	@clang-format --dry-run -Werror $(FORMATTED)

lint-shell: | need-lint
	@shellcheck $(SCRIPTS)

LAYERS := tools/build/layers tools/build/layers.conf

lint-layers: layers-lib layers-command layers-kmod

layers-lib: $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard lib/*/*.c))
	@$(LAYERS) lib $^

layers-command: $(COMMAND_OBJS)
	@$(LAYERS) tools/marklock $^

layers-kmod: $(CACHE)/kmod/$(KERNEL)/marklock.ko
	@$(LAYERS) kmod $(KMOD_SRCS:%.c=$(<D)/%.o)

# The guests' modules are always built with W=1 and -Werror.
lint-warnings: $(HARNESS) $(KERNELS:%=$(CACHE)/kmod/%/marklock.ko) | need-test need-bench
	@$(MAKE) -s V=1 BUILD=$(BUILD)/lint ML_WARNINGS='$(ML_WARNINGS) -Werror' \
		$(patsubst %,$(BUILD)/lint/obj/%.o,$(basename $(USER_SRCS))) \
		$(PEER32_OBJS:$(BUILD)/%=$(BUILD)/lint/%)

lint-sparse: sparse-user $(SPARSE_KMOD)

# glibc's PTHREAD_MUTEX_INITIALIZER writes its null pointers as 0. Sparse lacks the builtin.
SPARSE := cgcc -no-compile -Wsparse-error -Wno-non-pointer-null -std=gnu11 \
	'-D__builtin_expect_with_probability(value, expected, probability)=(value)'

sparse-user: | need-build need-lint need-bench
	@for file in $(filter lib/%.c tools/%.c,$(USER_SRCS)); do \
		$(SPARSE) $(ML_CPPFLAGS) $$file || status=1; \
	done; exit $$status

$(SPARSE_KMOD): sparse-kmod-%: $(CACHE)/kernel/%/vmlinuz | need-build need-lint
	+@$(call debian_kbuild,$*,$(CACHE)/kmod/sparse-$*) C=2 CF=-Wsparse-error

lint-tidy: $(TIDY_USER) $(TIDY_KMOD)

TIDY := clang-tidy --quiet

$(TIDY_USER): tidy/%: $(HARNESS) | need-build need-test need-lint need-bench
	@$(TIDY) $* -- $(if $(filter %.cc,$*),-std=c++17,-std=gnu11) $(ML_WARNINGS) \
		-fno-caret-diagnostics $(ML_CPPFLAGS) $(TEST_CPPFLAGS) $(TIDY_FLAGS)

# Kbuild's own flags are gcc's, so clang gets only those that decide what the source means.
TIDY_KERNEL := $(CACHE)/kernel/6.1
TIDY_KMOD_FLAGS = -std=gnu11 -O2 -nostdinc -fno-caret-diagnostics -Wall \
	-D__KERNEL__ -DMODULE -DKBUILD_MODNAME='"marklock"' -DCC_USING_FENTRY \
	$(foreach tree,$(wildcard $(TIDY_KERNEL)/usr/src/linux-headers-*), \
		$(foreach dir,arch/x86/include include, \
			$(addprefix -isystem $(tree)/$(dir),/ /generated /uapi /generated/uapi))) \
	-include linux/kconfig.h -include linux/compiler_types.h \
	-Iuapi -Ikmod -include kmod/compat.h

$(TIDY_KMOD): tidy/%: $(TIDY_KERNEL)/vmlinuz | need-lint
	@$(TIDY) $* -- $(TIDY_KMOD_FLAGS)
