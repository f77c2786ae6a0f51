# SPDX-License-Identifier: GPL-2.0
# The model that model_check.c compares the library with.

USER_SRCS += selftests/hotspot/model_check/model.c

$(BUILD)/selftests/model_check: $(BUILD)/obj/selftests/hotspot/model_check/model.o
