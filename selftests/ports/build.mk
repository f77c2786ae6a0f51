# SPDX-License-Identifier: GPL-2.0
# The selftests with another compiler, C library or CPU: make test-clang, test-musl and test-arm64.

.PHONY: port-programs test-clang test-musl test-arm64

port-programs: test-programs $(EXAMPLES)

PORTED := $(strip $(call programs_on,guest))

# $(call run_port,BUILD,PROGRAMS): the start of a command that runs them in the places that follow.
run_port = BUILD=$(1) TESTS='$(or $(TESTS),$(2))' selftests/run

# clang warns of what the harness's macros expand to.
test-clang: $(HARNESS) $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-tools need-vm
	@$(MAKE) BUILD=$(BUILD)/clang CC=clang CXX=clang++ \
		TEST_CPPFLAGS='$(TEST_CPPFLAGS) -Wno-unused-parameter -Wno-sign-compare' port-programs
	@$(call run_port,$(BUILD)/clang,$(PORTED)) host $(KERNEL)

MUSL_ROOT := $(CACHE)/root/musl
SECCOMP_SOURCE := $(CACHE)/source/libseccomp

$(SECCOMP_SOURCE): | need-musl
	@selftests/vm/fetch $@ source $(@F)

$(MUSL_ROOT): | $(SECCOMP_SOURCE) need-build need-musl
	@selftests/ports/musl-root $@ $(SECCOMP_SOURCE)

# musl-gcc has no C++ library. The 32-bit peer keeps glibc, so compat mixes the two in one region.
MUSL_PROGS := $(filter-out $(TEST_CXX_SRCS:selftests/%.cc=%),$(PORTED))

test-musl: $(MUSL_ROOT) $(HARNESS) $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-vm
	@$(MAKE) BUILD=$(BUILD)/musl \
		CC='musl-gcc -isystem $(MUSL_ROOT)/include -L$(MUSL_ROOT)/lib' \
		PEER32_CC='$(PEER32_CC)' TEST_CXX_PROGS= port-programs
	@$(call run_port,$(BUILD)/musl,$(MUSL_PROGS)) host $(KERNEL)

# One tree is both the cross compiler's sysroot and the guest's root.
ARM64_ROOT := $(CACHE)/root/arm64
ARM64_SYSROOT := --sysroot=$(ARM64_ROOT)

$(ARM64_ROOT):
	@selftests/vm/fetch $@ system arm64 base-files base-passwd bash coreutils dash grep \
		libc-bin procps sed util-linux libc6-dev libseccomp-dev libstdc++6 systemtap-sdt-dev

test-arm64: $(ARM64_ROOT) $(HARNESS) $(CACHE)/kmod/$(KERNEL)-arm64/marklock.ko | need-vm need-arm64
	@$(MAKE) BUILD=$(BUILD)/arm64 AR=aarch64-linux-gnu-ar \
		CC='aarch64-linux-gnu-gcc-12 $(ARM64_SYSROOT)' \
		CXX='aarch64-linux-gnu-g++-12 $(ARM64_SYSROOT)' \
		PEER32_ARCH=armhf PEER32_TRIPLET=arm-linux-gnueabihf \
		PEER32_CC=arm-linux-gnueabihf-gcc-12 port-programs
	@TIMEOUT=$${TIMEOUT:-7200} TEST_TIMEOUT=$${TEST_TIMEOUT:-1200} \
		$(call run_port,$(BUILD)/arm64,$(PORTED)) $(KERNEL)-arm64

$(KERNELS:%=$(CACHE)/kmod/%-arm64/marklock.ko): | need-arm64

PRODUCTS += clang musl arm64
