# SPDX-License-Identifier: MIT
#
#   make bench      the headline rows, or those in ARGS='...'; ARGS=--help lists them all
#   make bench-all  every row
#   make bench-vm   the module beside futexes on the waiting workloads, in a guest
#   make bench-docs bench-all, and then the tables in the docs; with the last bench-vm's, if any
#
# Each leaves its results as JSON in $(BUILD)/bench, and the first two a chart.

BENCH_DIR := $(BUILD)/bench
BENCH := $(BENCH_DIR)/bench

BENCH_SOURCES := $(wildcard tools/bench/*.c tools/bench/*/*.c tools/bench/*/*.cc)
BENCH_OBJECTS := $(patsubst tools/bench/%,$(BENCH_DIR)/%.o,$(basename \
	$(filter-out tools/bench/programs/%,$(BENCH_SOURCES)))) \
	$(BENCH_DIR)/peers/marklock-exported.o

# Every lock's loops start on a cache line, and reach a shared library without a PLT stub.
BENCH_FLAGS := -DNDEBUG -falign-functions=64 -falign-loops=64 -fno-plt -MMD -MP
BENCH_RUSTFLAGS := -C llvm-args=-align-all-functions=6 \
	-C llvm-args=-x86-experimental-pref-innermost-loop-alignment=6

# Debian's toolchain and crates, whatever else is first on PATH. Nothing is downloaded.
BENCH_CARGO ?= /usr/bin/cargo
BENCH_RUSTC ?= /usr/bin/rustc
BENCH_CRATES ?= /usr/share/cargo/registry
BENCH_JDK ?= $(firstword $(wildcard /usr/lib/jvm/java-17-openjdk-*) \
	/usr/lib/jvm/java-17-openjdk-$(shell dpkg --print-architecture 2>/dev/null))

# Each caller is built by gcc and by clang, whatever CC is. The empty functions are a library.
BENCH_CALLERS := $(foreach compiler,gcc clang,$(BENCH_DIR)/shapes/$(compiler)-functions.o) \
	$(foreach compiler,g++ clang++,$(BENCH_DIR)/shapes/$(compiler)-methods.o)
# Unrolled, the loop with no lock would have fewer instructions of its own than the others.
BENCH_CALLER_FLAGS := $(BENCH_FLAGS) -fno-unroll-loops
BENCH_EMPTY := $(BENCH_DIR)/libbench-empty.so
BENCH_OBJECTS += $(BENCH_CALLERS)
BENCH_SOURCES += $(wildcard tools/bench/shapes/callers/*) tools/bench/peers/empty/empty.c

BENCH_CRATE := $(BENCH_DIR)/parking_lot
BENCH_CRATE_SOURCES := $(addprefix tools/bench/peers/parking_lot/,Cargo.toml lib.rs)

.PHONY: bench bench-all bench-docs bench-vm bench-uncounted
bench: $(BENCH)
	@$(BENCH) --json $(BENCH_DIR)/results.json --chart $(BENCH_DIR)/results.svg $(ARGS)

bench-all: $(BENCH)
	@$(BENCH) --json $(BENCH_DIR)/all.json --chart $(BENCH_DIR)/all.svg $(ARGS) all

bench-docs: bench-all
	@tools/bench/publish $(BENCH_DIR) docs/performance.md README.md

# An emulated guest starts threads slowly, so pools are small.
BENCH_VM_ROWS := saturated/4 ping-pong queue region-saturated pool/8 pool/100 notify-all/8 \
	notify-all/100 idle/100 paced/300 stopped/1 starved/1 inversion/1 region-pool/100 \
	region-idle/100 region-inversion/1
bench-vm:
	@$(MAKE) --assume-old=selftests vm CMD='$(BENCH) -l futex,glibc -r 1 -d 200 \
		--json $(BENCH_DIR)/vm.json $(ARGS) $(BENCH_VM_ROWS)'

# The library once more, without its counters and probes.
bench-uncounted: | need-build
	@$(MAKE) -s BUILD=$(BENCH_DIR)/uncounted CPPFLAGS='$(CPPFLAGS) -DML_UNCOUNTED' ML_WARNINGS= lib

$(BENCH): $(BENCH_OBJECTS) $(BENCH_CRATE).a $(BENCH_EMPTY) $(LIB_SO) | $(BENCH_DIR)/HotSpot.class \
		bench-uncounted $(BUILD)/marklock $(PRELOAD) need-test
	$(call step,LD) $(CXX) $(CXXFLAGS) $(LDFLAGS) -o $@ $(BENCH_OBJECTS) $(BENCH_CRATE).a \
		-L$(BENCH_DIR) -lbench-empty -Wl,-rpath,'$$ORIGIN' \
		$(ML_LDLIBS) -lnsync -lnsync_cpp \
		$$($(PKG_CONFIG) --libs absl_synchronization jansson sqlite3) -ldl -lm

$(BENCH_DIR)/%.o: tools/bench/%.c | need-build need-bench
	$(call step,CC) $(CC) $(ML_CPPFLAGS) $(ML_CFLAGS) $(BENCH_FLAGS) -c -o $@ $<

$(BENCH_DIR)/%-exported.o: tools/bench/%.c | need-build need-bench
	$(call step,CC) $(CC) $(ML_CPPFLAGS) -DMARKLOCK_NO_INLINE $(ML_CFLAGS) $(BENCH_FLAGS) \
		-c -o $@ $<

$(BENCH_DIR)/%.o: tools/bench/%.cc | need-build need-bench
	$(call step,CXX) $(CXX) $(ML_CPPFLAGS) $(ML_CXXFLAGS) $(BENCH_FLAGS) -c -o $@ $<

$(BENCH_DIR)/shapes/%-functions.o: tools/bench/shapes/callers/functions.c | need-build need-bench
	$(call step,CC) $* $(ML_CPPFLAGS) $(ML_CFLAGS) $(BENCH_CALLER_FLAGS) -c -o $@ $<

$(BENCH_DIR)/shapes/%-methods.o: tools/bench/shapes/callers/methods.cc | need-build need-bench
	$(call step,CXX) $* $(ML_CPPFLAGS) $(ML_CXXFLAGS) $(BENCH_CALLER_FLAGS) -c -o $@ $<

$(BENCH_EMPTY): $(addprefix tools/bench/peers/empty/empty.,c h) | need-build
	$(call step,LD) $(CC) $(ML_CFLAGS) -falign-functions=64 -fPIC -shared $(LDFLAGS) -o $@ $<

$(BENCH_DIR)/peers/hotspot.o: BENCH_FLAGS += -DBENCH_JAVA='"$(BENCH_JDK)/bin/java"'

$(BENCH_DIR)/HotSpot.class: tools/bench/peers/hotspot/HotSpot.java | need-bench
	$(call step,JAVAC) $(BENCH_JDK)/bin/javac -d $(@D) $<

# Cargo writes its lock file beside the manifest, so it builds a copy of the crate.
$(BENCH_CRATE).a: $(BENCH_CRATE_SOURCES) | need-bench
	$(call step,CARGO) mkdir -p $(BENCH_CRATE) && cp $^ $(BENCH_CRATE) && cd $(BENCH_CRATE) && \
		rm -f Cargo.lock && \
		CARGO_HOME=$$PWD/home RUSTC=$(BENCH_RUSTC) RUSTFLAGS='$(BENCH_RUSTFLAGS)' \
		$(BENCH_CARGO) build --quiet --release --offline --target-dir target \
		--config 'source.crates-io.replace-with="packaged"' \
		--config 'source.packaged.directory="$(BENCH_CRATES)"'
	@cp $(BENCH_CRATE)/target/release/libbench_parking_lot.a $@

-include $(wildcard $(BENCH_OBJECTS:.o=.d))

include tools/bench/programs/build.mk
