# SPDX-License-Identifier: GPL-2.0
# make test-elide: the host's selftests, with them and all that they run built by the pass.

USER_SRCS += $(wildcard selftests/elide/*.c selftests/elide/*.cc)

# Left out are the scripts that run nothing from this tree, as they compile for themselves.
ELIDE_TESTS = lib stress hotspot tools preload

ELIDE_SUITE := $(BUILD)/elide/suite

# What an older plugin compiled proves nothing.
$(ELIDE_SUITE)/stamp: $(ELIDE)
	@rm -rf $(@D); mkdir -p $(@D); touch $@

# The 32-bit peer keeps the usual compiler, so compat mixes the two in one region.
.PHONY: test-elide
test-elide: $(ELIDE_SUITE)/stamp | need-elide
	@$(MAKE) BUILD=$(ELIDE_SUITE) CC='$(ELIDE_CLANG) $(ELIDE_PASS)' \
		CXX='$(ELIDE_CLANGXX) $(ELIDE_PASS)' PEER32_CC='$(PEER32_CC)' all selftests
	@BUILD=$(ELIDE_SUITE) TESTS='$(or $(TESTS),$(ELIDE_TESTS))' selftests/run host
