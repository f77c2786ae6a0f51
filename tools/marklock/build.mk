# SPDX-License-Identifier: MIT
# The marklock command.

COMMAND := $(BUILD)/marklock
COMMAND_SRCS := $(wildcard tools/marklock/*.c tools/marklock/*/*.c)
COMMAND_OBJS := $(COMMAND_SRCS:%.c=$(BUILD)/obj/%.o)
COMMAND_LIBS += -ljansson

USER_SRCS += $(COMMAND_SRCS)

include tools/marklock/trace/build.mk

all: $(COMMAND)

$(COMMAND_OBJS): | need-tools
$(COMMAND_OBJS) $(COMMAND_SRCS:%=tidy/%) sparse-user: ML_CPPFLAGS += -Itools/marklock

$(BUILD)/obj/tools/marklock/main.o: OBJ_FLAGS = -DVERSION='"$(VERSION)"'
tidy/tools/marklock/main.c: TIDY_FLAGS = -DVERSION='"$(VERSION)"'
sparse-user: ML_CPPFLAGS += -DVERSION='"$(VERSION)"'

# The reader of other processes' memory is no part of the library's interface, so the command has
# its own copy. That copy must not stand in for any call of the shared library's.
COMMAND_READER := $(BUILD)/obj/tools/marklock/reader.o
OBJCOPY ?= $(shell $(CC) -print-prog-name=objcopy)
# Or gcc would leave link-time optimisation for later, and objcopy would have no symbols to hide.
READER_LTO = $(if $(filter -flto%,$(CFLAGS)),$(filter -flto%,$(CFLAGS)) \
	$(if $(findstring clang,$(shell $(CC) --version)),,-flinker-output=nolto-rel))

$(COMMAND_READER): $(BUILD)/obj/lib/inspect/image.o $(LIB_A)
	$(call step,LD) $(CC) -r -nostdlib $(READER_LTO) -o $@ $^ && \
		$(OBJCOPY) --wildcard --localize-symbol='marklock_*' $@

# Links the command as $(1), to find the library in $(2), which is relative to the command.
link_command = $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $(1) $(COMMAND_OBJS) $(COMMAND_READER) \
	-L$(BUILD) -lmarklock -Wl,-rpath,'$$ORIGIN'/$(2) $(COMMAND_LIBS)

$(COMMAND): $(COMMAND_OBJS) $(COMMAND_READER) $(LIB_SO)
	$(call step,LD) $(call link_command,$@,.)

.PHONY: install-command uninstall-command
install: install-command
uninstall: uninstall-command

install-command: $(COMMAND)
	install -d "$(DESTDIR)$(BINDIR)"
	$(call link_command,"$(DESTDIR)$(BINDIR)/marklock","$$(realpath -m \
		--relative-to="$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(LIBDIR)")")
	chmod 755 "$(DESTDIR)$(BINDIR)/marklock"

uninstall-command:
	rm -f "$(DESTDIR)$(BINDIR)/marklock"
