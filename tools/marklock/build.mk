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

# Links the command as $(1), to find the library in $(2), which is relative to the command.
link_command = $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $(1) $(COMMAND_OBJS) -L$(BUILD) -lmarklock \
	-Wl,-rpath,'$$ORIGIN'/$(2) $(COMMAND_LIBS)

$(COMMAND): $(COMMAND_OBJS) $(LIB_SO)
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
