# SPDX-License-Identifier: MIT
# The library that `marklock run` preloads. It goes beside libmarklock.so, where the command looks.

PRELOAD := $(BUILD)/libmarklock-preload.so
PRELOAD_SRCS := $(wildcard lib/preload/*.c)
PRELOAD_OBJS := $(PRELOAD_SRCS:%.c=$(BUILD)/obj/%.o)

USER_SRCS += $(PRELOAD_SRCS)

# It is left out unless the C library is a 64-bit glibc 2.35 or later.
PRELOAD_LEFT_OUT := $(shell printf '\043if !__LP64__ || __GLIBC_MINOR__ < 35\nyes\n\043endif\n' | \
	$(CC) $(CFLAGS) -E -P -include features.h -x c - 2>/dev/null | grep -x yes)

# The core's own mutexes and clocks are glibc's, and none of its symbols is exported. The unwinder
# is linked in, as nothing can be opened as early as start.c runs.
PRELOAD_LDFLAGS = -shared -Wl,-z,now -Wl,-z,defs -Wl,-z,nodelete -Wl,-Bsymbolic-functions \
	-Wl,--exclude-libs,ALL -Wl,--gc-sections -Wl,-z,initfirst -static-libgcc \
	-Wl,--wrap=pthread_mutex_lock -Wl,--wrap=pthread_mutex_unlock -Wl,--wrap=clock_gettime \
	$(if $(filter x86_64-%,$(shell $(CC) -dumpmachine)),-Xlinker --version-script=lib/preload/preload.map)

# Cancellation unwinds through these files, and link-time optimisation would lose their versions.
$(PRELOAD_OBJS): OBJ_FLAGS = -fPIC -fvisibility=hidden -fasynchronous-unwind-tables -fno-lto
$(filter-out %/mutex.o %/rwlock.o,$(PRELOAD_OBJS)): OBJ_FLAGS += -fno-omit-frame-pointer

# Its tail calls must be jumps, whatever CFLAGS says.
$(BUILD)/obj/lib/preload/namespace.o: OBJ_FLAGS += -O2 -foptimize-sibling-calls -fno-sanitize=all

$(PRELOAD): $(PRELOAD_OBJS) $(LIB_A) lib/preload/preload.map
	$(call step,LD) $(CC) $(ML_CFLAGS) $(PRELOAD_LDFLAGS) $(LDFLAGS) -o $@ $(PRELOAD_OBJS) $(LIB_A)

.PHONY: install-preload uninstall-preload
uninstall: uninstall-preload

ifeq ($(PRELOAD_LEFT_OUT),)
all: $(PRELOAD)
install: install-preload
endif

install-preload: $(PRELOAD)
	install -D -m 644 -t "$(DESTDIR)$(LIBDIR)" $<

uninstall-preload:
	rm -f "$(DESTDIR)$(LIBDIR)/$(notdir $(PRELOAD))"
