# SPDX-License-Identifier: GPL-2.0
# make test-deb: install the Debian packages in a guest, where DKMS builds the module.

DEB_EXTRAS := $(CACHE)/deb-extras

# The kernel's headers are unpacked and not installed, so nothing else brings their pahole.
$(DEB_EXTRAS):
	@selftests/vm/fetch $@ missing dkms pahole udev

.PHONY: test-deb
test-deb: deb $(DEB_EXTRAS) $(CACHE)/kmod/$(KERNEL)/marklock.ko | need-vm
	@TIMEOUT=$${TIMEOUT:-3600} TEST_TIMEOUT=$${TEST_TIMEOUT:-3000} BUILD=$(BUILD) \
		TEST_PATHS=selftests/packaging/deb/packages selftests/run $(KERNEL)
