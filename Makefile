# SPDX-License-Identifier: MIT
#
#   make                  the libraries, the command and the examples
#   make demo             run the job queue example
#   make install          libraries, headers, command and manual; PREFIX=, DESTDIR=; also uninstall
#   make deb              Debian packages, in build/deb; test-deb installs them in a guest
#   make module           marklock.ko for the running kernel, or for KDIR=; never loads it
#   make guest-module     marklock.ko for the guest of KERNEL=: 6.1, 6.12, 7.2, 7.3 or newest
#   make vm CMD='...'     run a command in a guest with the module loaded; KERNEL=, TIMEOUT=
#   make test             the selftests, on the host and in a guest of each kernel; TESTS=
#   make test-host        only on the host; test-vm only in the guest of KERNEL=
#   make test-debug       the selftests and more on a KASAN, lockdep and kmemleak kernel
#   make test-sanitizers  the library's selftests under AddressSanitizer and UBSan
#   make test-mutants     break the code in many ways, and see a test catch each; MUTANTS=
#   make test-arm64       the selftests in an emulated arm64 guest; also test-clang and test-musl
#   make test-elide       the selftests, built with the compiler pass; `make elide` builds that
#   make bench            marklock beside other locks, in two minutes; bench-all runs every row
#   make bench-docs       run bench-all, and write the tables and the chart in docs/performance.md
#   make bench-vm         the module beside futexes on the waiting workloads, in a guest
#   make lint             formatting, static analysis and warnings; `make format` reformats
#   make clean            remove what was compiled; distclean removes the downloads too
#
# BUILD=build/NAME keeps a second tree, for other CC, CFLAGS or LDFLAGS.

VERSION := 0.2.0

BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= $(CFLAGS)
PKG_CONFIG ?= pkg-config

# What does not depend on the user's flags, and so serves every BUILD: downloads, guests' modules.
CACHE := build

ML_WARNINGS := -Wall -Wextra
ML_CPPFLAGS = -Iuapi -Ilib/include -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 $(CPPFLAGS)
ML_CFLAGS = -std=gnu11 -pthread $(ML_WARNINGS) $(CFLAGS)
ML_CXXFLAGS = -std=c++17 -pthread $(ML_WARNINGS) $(CXXFLAGS)
# For programs one directory below $(BUILD).
ML_LDLIBS = -L$(BUILD) -lmarklock -Wl,-rpath,'$$ORIGIN/..' -pthread

# Prints one short line for a step, or its whole command with V=1.
step = $(if $(V),,@printf '  %-7s %s\n' $(1) $@;) mkdir -p $(@D);

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.PHONY: all clean distclean

# Each part adds its own sources, for lint, and what it leaves in $(BUILD), for clean.
USER_SRCS :=
PRODUCTS := obj examples selftests sanitizers bench lint kmod *marklock*

all:

include lib/build.mk
include $(sort $(wildcard lib/*/build.mk tools/*/build.mk))
include tools/build/install.mk
include tools/build/module.mk
include selftests/build.mk
include $(sort $(wildcard selftests/*/build.mk selftests/*/*/build.mk))
include tools/build/lint.mk

# A rule that uses a group's packages lists need-GROUP after its `|`.
NEEDS := $(addprefix need-,build tools elide test vm lint bench)
.PHONY: $(NEEDS)
$(NEEDS): need-%:
	@tools/build/need $*

$(BUILD)/obj/%.o: %.c | need-build
	$(call step,CC) $(CC) $(ML_CPPFLAGS) $(ML_CFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.cc | need-build
	$(call step,CXX) $(CXX) $(ML_CPPFLAGS) $(ML_CXXFLAGS) $(OBJ_FLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard $(addprefix $(BUILD)/obj/,*/*.d */*/*.d */*/*/*.d))

clean:
	rm -rf $(addprefix $(BUILD)/,$(PRODUCTS))

distclean: clean
	rm -rf $(CACHE)
