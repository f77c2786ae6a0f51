# SPDX-License-Identifier: MIT
# The module: for the kernel in KDIR, and for each of the Debian kernels that the guests boot.

KDIR ?= /lib/modules/$(shell uname -r)/build
KERNELS := 6.1 6.12
# Those of a later Debian, which `make test` does not boot. Each brings its own compiler.
BACKPORTS := 7.2 7.3 newest
KERNEL ?= 6.12

KMOD_SRCS := $(wildcard kmod/*.c)
KMOD_DEPS := Kbuild kmod $(KMOD_SRCS) $(wildcard kmod/*.h uapi/marklock/*.h)

# Kbuild must not inherit this command line: CC= and CFLAGS= are meant for user code.
MAKEOVERRIDES :=

# $(call kbuild,HEADERS,DIR): the start of a command that builds in DIR.
kbuild = MAKE=$(MAKE) tools/build/kbuild $(1) $(2) $(if $(V),V=1,-s)

# Debian's kernels are known, so any warning is ours.
debian_kbuild = PATH="$(abspath $(CACHE)/kernel/$(1)/usr/bin):$$PATH" \
	$(call kbuild,$(CACHE)/kernel/$(1)/headers,$(2)) W=1 KCFLAGS=-Werror

.PHONY: module guest-module
guest-module: $(CACHE)/kmod/$(KERNEL)/marklock.ko

module: | need-build
	+$(call kbuild,$(KDIR),$(BUILD)/kmod/local)
	cp $(BUILD)/kmod/local/marklock.ko $(BUILD)/marklock.ko

DEBIAN_KERNELS := $(KERNELS) $(KERNELS:=-arm64)

$(DEBIAN_KERNELS:%=$(CACHE)/kernel/%/vmlinuz): $(CACHE)/kernel/%/vmlinuz: | need-vm
	@selftests/vm/fetch $(@D) kernel $*

$(BACKPORTS:%=$(CACHE)/kernel/%/vmlinuz): $(CACHE)/kernel/%/vmlinuz: | need-vm
	@selftests/vm/fetch $(@D) backport $*

# A checkout changes the configuration's date, so `fetch` goes by its contents.
DEBUG_CONFIG := selftests/vm/debug.config

MORE_NEEDS := $(addprefix need-,debug arm64 musl deb)
.PHONY: $(MORE_NEEDS)
$(MORE_NEEDS): need-%:
	@tools/build/need $*

$(CACHE)/kernel/debug/vmlinuz: $(DEBUG_CONFIG) | need-build need-vm need-debug
	@selftests/vm/fetch $(@D) debug $< && touch $@

$(CACHE)/kmod/%/marklock.ko: $(KMOD_DEPS) $(CACHE)/kernel/%/vmlinuz | need-build need-vm
	+$(call step,KBUILD) $(call debian_kbuild,$*,$(@D)) && touch $@
