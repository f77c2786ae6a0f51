# SPDX-License-Identifier: MIT
#
#   make elide        the compiler pass, for each LLVM whose headers are present
#   make elide-all    the same, after fetching every LLVM of Debian 12
#   make bench-elide  the same code with and without the pass

# A plugin fits one LLVM, so there is one for each of these that is present.
LLVM_VERSIONS := 13 14 15 16 19 22
LLVM_CONFIG ?= $(LLVM_VERSIONS:%=llvm-config-%)

# For bench-elide, test-elide and lint. `make elide` fetches it if there is no other.
ELIDE_LLVM ?= 14
ELIDE_CLANG ?= clang-$(ELIDE_LLVM)
ELIDE_CLANGXX ?= clang++-$(ELIDE_LLVM)

# It runs in the compiler, so it takes none of the flags that are meant for programs.
ELIDE_CXX ?= c++
ELIDE_CXXFLAGS ?= -O1

# VERSION=COMMAND for each LLVM that has headers and a shared library.
LLVM_FOUND := $(shell for config in $(LLVM_CONFIG); do \
	set -- $$($$config --version --includedir --shared-mode 2>/dev/null); \
	[ ! -f "$$2/llvm/Pass.h" ] || [ "$$3" != shared ] || echo "$${1%%.*}=$$config"; done)
LLVM_PRESENT := $(sort $(foreach found,$(LLVM_FOUND),$(firstword $(subst =, ,$(found)))))

llvm_config = $(firstword $(patsubst $(1)=%,%,$(filter $(1)=%,$(LLVM_FOUND))) llvm-config-$(1))
elide_flags = -std=c++17 $(ML_WARNINGS) -fno-exceptions -fno-rtti -I. \
	-isystem "$$($(call llvm_config,$(1)) --includedir)"

ELIDE_DIR := $(CACHE)/elide
ELIDE := $(ELIDE_DIR)/llvm-$(ELIDE_LLVM).so
ELIDE_PASS := -fpass-plugin=$(abspath $(ELIDE))
ELIDE_PLUGINS := $(or $(LLVM_PRESENT:%=$(ELIDE_DIR)/llvm-%.so),$(ELIDE))
ELIDE_LOADER := $(ELIDE_DIR)/loader.so
ELIDE_LOADER_SRC := tools/elide/loader.cc
ELIDE_SRCS := $(filter-out $(ELIDE_LOADER_SRC),$(wildcard tools/elide/*.cc))
ELIDE_LINK = $(ELIDE_CXXFLAGS) -fPIC -fvisibility=hidden -shared -Wl,-z,defs -o $@ $<

.PHONY: elide elide-all need-elide-all elide-versions install-elide uninstall-elide bench-elide \
	warnings-elide tidy-elide

elide: $(ELIDE_LOADER) $(ELIDE_PLUGINS)
test: elide-all
uninstall: uninstall-elide

ifneq ($(LLVM_PRESENT),)
install: install-elide
endif
ifeq ($(filter $(ELIDE_LLVM),$(LLVM_PRESENT)),)
$(ELIDE): | need-elide
endif
ifeq ($(LLVM_PRESENT),)
$(ELIDE_LOADER): | need-elide
endif

need-elide-all:
	@tools/build/need elide elide-all

# Only a new make finds what has just been fetched.
elide-all: need-elide-all
	@$(MAKE) elide

elide-versions:
	@echo $(LLVM_PRESENT)

# The plugin is compiled as one file, as most of the time goes on LLVM's headers. clang-tidy's
# analyser looks into included sources only if that file has this name.
ELIDE_UNIFIED := $(ELIDE_DIR)/UnifiedSource.cc

$(ELIDE_UNIFIED): $(ELIDE_SRCS) $(wildcard tools/elide/*.h)
	@mkdir -p $(@D)
	@printf '#include "%s" // NOLINT(bugprone-suspicious-include)\n' $(ELIDE_SRCS) >$@

$(ELIDE_DIR)/llvm-%.so: $(ELIDE_UNIFIED)
	$(call step,CXX) $(ELIDE_CXX) $(call elide_flags,$*) $(ELIDE_LINK) \
		$$($(call llvm_config,$*) --ldflags --libs)

$(ELIDE_LOADER): $(ELIDE_LOADER_SRC)
	$(call step,CXX) $(ELIDE_CXX) -std=c++17 $(ML_WARNINGS) $(ELIDE_LINK) -ldl

# The loader looks for a plugin by the name of the library that it needs.
install-elide: elide
	install -d $(dest_lib)/marklock $(dest_lib)/pkgconfig
	install -m 644 $(ELIDE_LOADER) $(dest_lib)/marklock/elide.so
	rm -f $(dest_lib)/marklock/elide-for-*
	for plugin in $(ELIDE_PLUGINS); do \
		llvm=$$(readelf -d $$plugin | grep -o 'libLLVM[^]]*') && \
		install -m 644 $$plugin $(dest_lib)/marklock/elide-for-$$llvm || exit; \
	done
	sed -e 's|@PREFIX@|$(pc_prefix)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBDIR@|$(call pc_dir,$(LIBDIR))|' \
		tools/elide/marklock-elide.pc.in >$(dest_lib)/pkgconfig/marklock-elide.pc
	chmod 644 $(dest_lib)/pkgconfig/marklock-elide.pc

uninstall-elide:
	rm -f $(dest_lib)/marklock/elide.so $(dest_lib)/marklock/elide-for-*
	rm -f $(dest_lib)/pkgconfig/marklock-elide.pc
	rmdir $(dest_lib)/marklock 2>/dev/null || true

ELIDE_BENCH := $(BUILD)/bench/elide
ELIDE_BENCH_LOOPS := $(patsubst %,$(BUILD)/obj/tools/elide/%.o,no_lock without_pass with_pass)

$(filter %_pass.o,$(ELIDE_BENCH_LOOPS)): LOOP_FLAGS = -DTABLE=$(basename $(@F))
$(filter %/with_pass.o,$(ELIDE_BENCH_LOOPS)): OBJ_FLAGS = $(ELIDE_PASS)

$(ELIDE_BENCH_LOOPS): tools/elide/bench/loops.c $(ELIDE) | need-build need-elide
	$(call step,CC) $(ELIDE_CLANG) $(ML_CPPFLAGS) $(ML_CFLAGS) -falign-functions=64 \
		$(LOOP_FLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

$(ELIDE_BENCH): $(BUILD)/obj/tools/elide/bench/main.o $(ELIDE_BENCH_LOOPS) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(ML_LDLIBS)

bench-elide: $(ELIDE_BENCH)
	@$< >$<.txt && cat $<.txt

# After everything has been built, as timing needs an idle machine.
bench-all: bench-elide
bench-elide: | $(if $(filter bench-all bench-docs,$(MAKECMDGOALS)),$(BENCH))

USER_SRCS += $(wildcard tools/elide/bench/*.c)
PRODUCTS += elide

ELIDE_LINTED := $(ELIDE_UNIFIED) $(ELIDE_LOADER_SRC)

lint-warnings: warnings-elide
lint-tidy: tidy-elide

warnings-elide: $(ELIDE_LINTED) | need-elide
	@$(ELIDE_CXX) $(call elide_flags,$(ELIDE_LLVM)) -Werror -fsyntax-only $^

# The analyses hand back their findings as fields, and follow expressions and calls by recursion.
tidy-elide: $(ELIDE_LINTED) | need-elide need-lint
	@$(TIDY) --config-file=.clang-tidy \
		--checks=-misc-non-private-member-variables-in-classes,-misc-no-recursion \
		$^ -- $(call elide_flags,$(ELIDE_LLVM)) -fno-caret-diagnostics
