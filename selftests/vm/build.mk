# SPDX-License-Identifier: GPL-2.0
# make vm CMD='...', and make test-debug

ifneq ($(words $(KERNEL)) $(filter $(KERNELS) $(BACKPORTS) debug,$(KERNEL)),1 $(KERNEL))
$(error KERNEL is '$(KERNEL)', but must be one of: $(KERNELS) $(BACKPORTS) debug)
endif

# CMD reaches the guest's shell as typed: unexpanded here, and passed through the environment.
override CMD := $(value CMD)

ifneq ($(filter vm,$(MAKECMDGOALS)),)
ifeq ($(CMD),)
$(error say what to run, as in: make vm CMD='make demo')
endif
endif

# The guest has no network and compiles slowly, so whatever it might run is built beforehand.
# The benchmark's peers are large, so only a command that mentions it pays for them.
.PHONY: vm
vm: $(if $(findstring bench,$(CMD)),$(BENCH))
vm: export GUEST_COMMAND := $(CMD)
vm: all selftests $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-vm
	@BUILD=$(BUILD) selftests/vm/boot $(KERNEL) "$$GUEST_COMMAND"

.PHONY: test-debug
test-debug: all selftests $(CACHE)/kmod/debug/marklock.ko | need-vm
	@TIMEOUT=$${TIMEOUT:-7200} TEST_TIMEOUT=$${TEST_TIMEOUT:-1200} $(run_tests) debug
