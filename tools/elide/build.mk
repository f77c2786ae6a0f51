# SPDX-License-Identifier: MIT
#
#   make elide        the compiler pass; `make install` includes it where LLVM's headers are present
#   make bench-elide  the same code with and without the pass

# A plugin fits one major version of LLVM.
LLVM_CONFIG ?= llvm-config-14
ELIDE_CLANG ?= clang-14
ELIDE_CLANGXX ?= clang++-14

# It runs in the compiler, so it takes none of the flags that are meant for programs.
ELIDE_CXX ?= c++
ELIDE_CXXFLAGS ?= -O1

ELIDE := $(CACHE)/elide/elide.so
ELIDE_SRCS := $(wildcard tools/elide/*.cc)
ELIDE_OBJS := $(ELIDE_SRCS:tools/%.cc=$(CACHE)/%.o)
ELIDE_PASS := -fpass-plugin=$(abspath $(ELIDE))

LLVM_INCLUDE = $(shell $(LLVM_CONFIG) --includedir 2>/dev/null)
LLVM_FLAGS = -isystem $(LLVM_INCLUDE) -fno-exceptions -fno-rtti
HAVE_LLVM := $(wildcard $(LLVM_INCLUDE)/llvm/Passes/PassPlugin.h)

.PHONY: elide install-elide uninstall-elide bench-elide warnings-elide tidy-elide

elide: $(ELIDE)
test: $(ELIDE)
uninstall: uninstall-elide

ifneq ($(HAVE_LLVM),)
install: install-elide
else
$(ELIDE_OBJS): | need-elide
endif

$(ELIDE_OBJS): $(CACHE)/%.o: tools/%.cc $(wildcard tools/elide/*.h)
	$(call step,CXX) $(ELIDE_CXX) -std=c++17 $(ML_WARNINGS) $(ELIDE_CXXFLAGS) $(LLVM_FLAGS) \
		-fPIC -fvisibility=hidden -c -o $@ $<

$(ELIDE): $(ELIDE_OBJS)
	$(call step,LD) $(ELIDE_CXX) $(ELIDE_CXXFLAGS) -shared -Wl,-z,defs -o $@ $^ \
		$$($(LLVM_CONFIG) --ldflags --libs)

install-elide: $(ELIDE)
	install -d $(dest_lib)/marklock $(dest_lib)/pkgconfig
	install -m 644 $(ELIDE) $(dest_lib)/marklock
	sed -e 's|@PREFIX@|$(pc_prefix)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBDIR@|$(call pc_dir,$(LIBDIR))|' \
		tools/elide/marklock-elide.pc.in >$(dest_lib)/pkgconfig/marklock-elide.pc
	chmod 644 $(dest_lib)/pkgconfig/marklock-elide.pc

uninstall-elide:
	rm -f $(dest_lib)/marklock/elide.so $(dest_lib)/pkgconfig/marklock-elide.pc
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

# Lint reads the plugin as one file, and so LLVM's headers once. The analyser looks into included
# sources only if that file has this name.
ELIDE_UNIFIED := $(BUILD)/lint/UnifiedSource-elide.cc
ELIDE_LINT_FLAGS = -std=c++17 $(ML_WARNINGS) $(LLVM_FLAGS) -I.

$(ELIDE_UNIFIED): $(ELIDE_SRCS)
	@mkdir -p $(@D); printf '#include "%s" // NOLINT(bugprone-suspicious-include)\n' $^ >$@

lint-warnings: warnings-elide
lint-tidy: tidy-elide

warnings-elide: $(ELIDE_UNIFIED) | need-elide
	@$(ELIDE_CXX) $(ELIDE_LINT_FLAGS) -Werror -fsyntax-only $<

# The analyses hand back their findings as fields, and follow expressions and calls by recursion.
tidy-elide: $(ELIDE_UNIFIED) | need-elide need-lint
	@$(TIDY) --config-file=.clang-tidy \
		--checks=-misc-non-private-member-variables-in-classes,-misc-no-recursion \
		$< -- $(ELIDE_LINT_FLAGS) -fno-caret-diagnostics
