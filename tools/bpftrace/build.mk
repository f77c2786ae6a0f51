# SPDX-License-Identifier: MIT
# The bpftrace scripts.

TRACE_SCRIPTS := $(wildcard tools/bpftrace/*.bt)

.PHONY: install-trace uninstall-trace
install: install-trace
uninstall: uninstall-trace

install-trace:
	install -D -m 755 -t "$(DESTDIR)$(DATADIR)/marklock" $(TRACE_SCRIPTS)

uninstall-trace:
	rm -f $(addprefix "$(DESTDIR)$(DATADIR)/marklock"/,$(notdir $(TRACE_SCRIPTS)))
