# SPDX-License-Identifier: MIT
#
#   make python          the Python package, in $(BUILD)/python; pip comes here through backend.py
#   make install-python  into PYTHONDIR; also uninstall-python
#   make bench-python    beside multiprocessing

# Debian's, whatever else is first on PATH.
PYTHON ?= /usr/bin/python3
python_path = $$($(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("$(1)"))')
PYTHON_INCLUDE ?= $(call python_path,include)
PYTHONDIR ?= $(call python_path,platlib)
PYTHON_CPPFLAGS = -isystem "$(PYTHON_INCLUDE)"

PYTHON_SRCS := $(wildcard lib/python/src/*.c)
PYTHON_OBJS := $(PYTHON_SRCS:%.c=$(BUILD)/obj/%.o)
PYTHON_EXTENSION := $(BUILD)/python/marklock/_marklock.abi3.so
PYTHON_COPIES := $(patsubst lib/%,$(BUILD)/%,$(wildcard lib/python/marklock/*.*))
PYTHON_BENCH := tools/bench/python/compare.py

run_python = PYTHONPATH=$(BUILD)/python $(PYTHON) -B

PRODUCTS += python

.PHONY: python need-python install-python uninstall-python bench-python lint-python \
	warnings-python tidy-python

python: $(PYTHON_EXTENSION) $(PYTHON_COPIES)

need-python:
	@tools/build/need python

$(PYTHON_OBJS): OBJ_FLAGS = -fPIC -fvisibility=hidden -fno-plt $(PYTHON_CPPFLAGS)
$(PYTHON_OBJS): | need-python

# It has its own copy of the library, and exports none of that.
$(PYTHON_EXTENSION): $(PYTHON_OBJS) $(LIB_A)
	$(call step,LD) $(CC) $(ML_CFLAGS) -shared -Wl,--exclude-libs,ALL -Wl,-z,nodelete -Wl,-z,now \
		$(LDFLAGS) -o $@ $^

$(PYTHON_COPIES): $(BUILD)/%: lib/%
	$(call step,COPY) cp $< $@

install-python: python
	install -D -m 644 -t "$(DESTDIR)$(PYTHONDIR)/marklock" $(PYTHON_EXTENSION) $(PYTHON_COPIES)

uninstall-python:
	dir="$(PYTHONDIR)" && rm -rf "$(DESTDIR)$${dir:?}/marklock"

bench-python: python
	@mkdir -p $(BUILD)/bench
	@$(run_python) $(PYTHON_BENCH) >$(BUILD)/bench/python.txt && cat $(BUILD)/bench/python.txt

# After everything has been built and the other figures taken, as timing needs an idle machine.
bench-all: bench-python
bench-python: | $(if $(filter bench-all bench-docs,$(MAKECMDGOALS)),bench-elide)

lint: lint-python
lint-warnings: warnings-python
lint-tidy: tidy-python
layers-lib: $(PYTHON_OBJS)

warnings-python: | need-build need-python
	@$(CC) $(ML_CPPFLAGS) $(ML_CFLAGS) $(PYTHON_CPPFLAGS) -Werror -fsyntax-only $(PYTHON_SRCS)

tidy-python: | need-build need-python need-lint
	@$(TIDY) $(PYTHON_SRCS) -- -std=gnu11 $(ML_WARNINGS) -fno-caret-diagnostics $(ML_CPPFLAGS) \
		$(PYTHON_CPPFLAGS)

# stubtest leaves a cache where it runs.
lint-python: python | need-lint
	@/usr/bin/flake8 --filename='*.py,*.pyi' lib/python selftests/python $(PYTHON_BENCH)
	@MYPYPATH=lib/python /usr/bin/mypy --strict --no-error-summary --cache-dir=/dev/null \
		lib/python/marklock lib/python/backend.py $(PYTHON_BENCH)
	@cd $(BUILD)/python && /usr/bin/python3 -B -m mypy.stubtest --concise marklock
