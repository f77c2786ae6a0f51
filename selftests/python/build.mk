# SPDX-License-Identifier: GPL-2.0
# The Python package, and the C program with which its tests share a region.

PYTHON_PEER_SRC := selftests/python/peer/peer.c
PYTHON_PEER := $(BUILD)/selftests/python-peer

USER_SRCS += $(PYTHON_PEER_SRC)

$(PYTHON_PEER): $(call test_objs,$(PYTHON_PEER_SRC)) $(LIB_SO)
	$(call step,LD) $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $@ $< $(ML_LDLIBS)

test test-host: python $(PYTHON_PEER) | need-test
