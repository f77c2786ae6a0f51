# SPDX-License-Identifier: MIT
# make install, and its parts install-lib and install-man; install-dkms; make deb.
# Each other part of the tree adds its own install-PART and uninstall-PART.

PREFIX ?= /usr/local
INCLUDEDIR ?= $(PREFIX)/include
LIBDIR ?= $(PREFIX)/lib
BINDIR ?= $(PREFIX)/bin
LIBEXECDIR ?= $(PREFIX)/libexec
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
LDCONFIG ?= ldconfig

HEADERS := $(wildcard lib/include/*.h lib/include/*.hpp)
SUBHEADERS := $(wildcard lib/include/marklock/*.h uapi/marklock/*.h)

dest_include = "$(DESTDIR)$(INCLUDEDIR)"
dest_lib = "$(DESTDIR)$(LIBDIR)"
dest_cmake = $(dest_lib)/cmake/marklock
dest_man = "$(DESTDIR)$(MANDIR)"
# DKMS looks nowhere else, whatever the prefix.
dest_dkms = "$(DESTDIR)/usr/src/marklock-$(VERSION)"

# A directory as a .pc file names it, for sed: absolute, and relative to ${prefix} where it can be.
# Make would split it at a space, so <> stands in for that meanwhile.
pc_word = $(abspath $(subst $() ,<>,$(1)))
pc_text = $(subst &,\&,$(subst <>,\\ ,$(1)))
pc_prefix = $(call pc_text,$(call pc_word,$(PREFIX)))
pc_dir = $(call pc_text,$(patsubst $(call pc_word,$(PREFIX))/%,$${prefix}/%,$(call pc_word,$(1))))

CMAKE_FILES := marklock-config.cmake marklock-config-version.cmake
# A directory as those name it, for sed: absolute.
cmake_dir = $(subst &,\&,$(subst <>, ,$(call pc_word,$(1))))
# 1 if the library is a 32-bit one, and 2 if 64-bit.
elf_class = $$(($$(od -An -tu1 -j4 -N1 $(BUILD)/$(LIB_FILE))))

# Only root can refresh the dynamic linker's cache, and a staged tree is not yet the system's.
refresh_linker = $(if $(DESTDIR),,[ "$$(id -u)" != 0 ] || PATH="$$PATH:/sbin" $(LDCONFIG))

INSTALL_PARTS := lib man dkms
.PHONY: install uninstall $(INSTALL_PARTS:%=install-%) $(INSTALL_PARTS:%=uninstall-%) deb

install: install-lib install-man
uninstall: uninstall-lib uninstall-man

install-lib: lib
	install -d $(dest_include)/marklock $(dest_lib)/pkgconfig $(dest_cmake)
	install -m 644 $(HEADERS) $(dest_include)
	install -m 644 $(SUBHEADERS) $(dest_include)/marklock
	install -m 755 $(BUILD)/$(LIB_FILE) $(dest_lib)
	install -m 644 $(LIB_A) $(dest_lib)
	ln -sf $(LIB_FILE) $(dest_lib)/$(LIB_SONAME)
	ln -sf $(LIB_SONAME) $(dest_lib)/libmarklock.so
	sed -e 's|@PREFIX@|$(pc_prefix)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@INCLUDEDIR@|$(call pc_dir,$(INCLUDEDIR))|' \
		-e 's|@LIBDIR@|$(call pc_dir,$(LIBDIR))|' \
		tools/packaging/marklock.pc.in >$(dest_lib)/pkgconfig/marklock.pc
	for file in $(CMAKE_FILES); do \
		sed -e 's|@VERSION@|$(VERSION)|' -e "s|@ELF_CLASS@|$(elf_class)|" \
			-e 's|@LIB_FILE@|$(LIB_FILE)|' -e 's|@LIB_SONAME@|$(LIB_SONAME)|' \
			-e 's|@INCLUDEDIR@|$(call cmake_dir,$(INCLUDEDIR))|' \
			-e 's|@LIBDIR@|$(call cmake_dir,$(LIBDIR))|' \
			tools/packaging/$$file.in >$(dest_cmake)/$$file || exit; \
	done
	chmod 644 $(dest_lib)/pkgconfig/marklock.pc $(addprefix $(dest_cmake)/,$(CMAKE_FILES))
	$(refresh_linker)

uninstall-lib:
	rm -f $(addprefix $(dest_include)/,$(notdir $(HEADERS)))
	rm -f $(addprefix $(dest_include)/marklock/,$(notdir $(SUBHEADERS)))
	rm -f $(addprefix $(dest_lib)/,$(LIB_FILE) $(LIB_SONAME) libmarklock.so libmarklock.a)
	rm -f $(dest_lib)/pkgconfig/marklock.pc $(addprefix $(dest_cmake)/,$(CMAKE_FILES))
	rmdir $(dest_include)/marklock $(dest_cmake) 2>/dev/null || true
	$(refresh_linker)

# Calls that share a page are links to it.
install-man:
	for page in docs/man/*.[1-9]; do \
		to=$(dest_man)/man$${page##*.}/$${page##*/}; \
		install -D -m 644 $$page "$$to" || exit; \
		[ ! -L $$page ] || ln -sf "$$(readlink $$page)" "$$to" || exit; \
	done

uninstall-man:
	for page in docs/man/*.[1-9]; do \
		rm -f $(dest_man)/man$${page##*.}/$${page##*/} || exit; \
	done

# The module's source, for `dkms install marklock/VERSION`.
install-dkms:
	install -D -m 644 -t $(dest_dkms) Kbuild
	install -D -m 644 -t $(dest_dkms)/kmod kmod/*.[ch]
	install -D -m 644 -t $(dest_dkms)/uapi/marklock uapi/marklock/*.h
	sed 's/#MODULE_VERSION#/$(VERSION)/' tools/packaging/debian/marklock-dkms.dkms \
		>$(dest_dkms)/dkms.conf
	chmod 644 $(dest_dkms)/dkms.conf

uninstall-dkms:
	rm -rf $(dest_dkms)

PRODUCTS += deb

deb: | need-build need-tools need-elide-all need-python need-deb
	@tools/packaging/deb $(VERSION) $(BUILD)/deb
