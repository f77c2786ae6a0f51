# SPDX-License-Identifier: GPL-2.0

obj-m := marklock.o
marklock-y := $(patsubst $(src)/%.c,%.o,$(sort $(wildcard $(src)/kmod/*.c)))

ccflags-y := -I$(src)/uapi -I$(src)/kmod -include $(src)/kmod/compat.h
