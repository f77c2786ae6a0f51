# SPDX-License-Identifier: MIT
# The shared and the static library, from one set of objects.

LIB_SRCS := $(filter-out lib/preload/%,$(wildcard lib/*/*.c))
LIB_OBJS := $(LIB_SRCS:%.c=$(BUILD)/obj/%.o)

# The library names its own headers by their layer, as in "base/base.h".
ML_CPPFLAGS += -Ilib

LIB_SONAME := libmarklock.so.1
LIB_FILE := $(LIB_SONAME).$(VERSION)
LIB_SO := $(BUILD)/libmarklock.so
LIB_A := $(BUILD)/libmarklock.a

# nodelete: threads keep pointers into the library until they exit, so dlclose() must leave it.
LIB_LDFLAGS := -shared -Wl,-soname,$(LIB_SONAME) -Wl,--version-script=lib/marklock.map \
	-Wl,-z,nodelete -Wl,-z,now -Wl,-z,defs -Wl,-Bsymbolic-functions

.PHONY: lib
all: lib
lib: $(LIB_SO) $(LIB_A)

$(LIB_OBJS): OBJ_FLAGS = -fPIC -fvisibility=hidden

# Profilers walk frame pointers from a sleeping thread to the program's own call.
LIB_FAST_OBJS := $(addprefix $(BUILD)/obj/lib/api/,semifast.o inline.o)
$(filter-out $(LIB_FAST_OBJS),$(LIB_OBJS)): OBJ_FLAGS += -fno-omit-frame-pointer
# In a static program, the frame of the public call shows where the library's frames end.
$(BUILD)/obj/lib/api/wait.o: OBJ_FLAGS += -fno-optimize-sibling-calls

$(BUILD)/$(LIB_FILE): $(LIB_OBJS) lib/marklock.map
	$(call step,LD) $(CC) $(ML_CFLAGS) $(LIB_LDFLAGS) $(LDFLAGS) -o $@ $(LIB_OBJS)

$(BUILD)/$(LIB_SONAME): $(BUILD)/$(LIB_FILE)
	@ln -sf $(<F) $@

$(LIB_SO): $(BUILD)/$(LIB_SONAME)
	@ln -sf $(<F) $@

$(LIB_A): $(LIB_OBJS)
	$(call step,AR) rm -f $@; $(AR) qcs $@ $^
