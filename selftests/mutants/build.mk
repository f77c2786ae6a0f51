# SPDX-License-Identifier: GPL-2.0
# make test-mutants; MUTANTS= picks some. The script builds a copy of its own.

PRODUCTS += mutants

.PHONY: test-mutants
test-mutants: $(HARNESS) $(CACHE)/kernel/$(KERNEL)/vmlinuz | need-build need-test need-vm
	@set -f; BUILD=$(BUILD) selftests/mutants/run $(KERNEL) $(MUTANTS)
