# SPDX-License-Identifier: MIT
# The benchmark's jobs: each is a program of its own that knows nothing of marklock.

JOB_SOURCE := tools/bench/programs
JOB_DIR := $(BENCH_DIR)/programs
JOBS_C := $(addprefix $(JOB_DIR)/,kyoto leveldb openssl sqlite)
JOBS_CXX := $(addprefix $(JOB_DIR)/,asio spdlog)
JOBS_SCRIPTED := $(addprefix $(JOB_DIR)/,node perl python)

$(BENCH): | $(JOBS_C) $(JOBS_CXX) $(JOBS_SCRIPTED)

$(JOB_DIR)/kyoto: JOB_FLAGS = -lkyotocabinet
$(JOB_DIR)/leveldb: JOB_FLAGS = -lleveldb
$(JOB_DIR)/openssl: JOB_FLAGS = -lcrypto
$(JOB_DIR)/sqlite: JOB_FLAGS = -lsqlite3
$(JOB_DIR)/spdlog: JOB_FLAGS = $$($(PKG_CONFIG) --cflags --libs spdlog)

# Lint reads the job as it is built, and not the header-only form of spdlog.
tidy/$(JOB_SOURCE)/spdlog.cc: TIDY_FLAGS = $$($(PKG_CONFIG) --cflags spdlog)
$(BUILD)/obj/$(JOB_SOURCE)/spdlog.o: OBJ_FLAGS = $$($(PKG_CONFIG) --cflags spdlog)

$(JOBS_C): $(JOB_DIR)/%: $(JOB_SOURCE)/%.c $(JOB_SOURCE)/job.h | need-build need-bench
	$(call step,CC) $(CC) $(ML_CFLAGS) $(LDFLAGS) -o $@ $< $(JOB_FLAGS)

$(JOBS_CXX): $(JOB_DIR)/%: $(JOB_SOURCE)/%.cc | need-build need-bench
	$(call step,CXX) $(CXX) $(ML_CXXFLAGS) $(LDFLAGS) -o $@ $< $(JOB_FLAGS)

$(JOB_DIR)/node: $(JOB_SOURCE)/node.js
$(JOB_DIR)/perl: $(JOB_SOURCE)/perl.pl
$(JOB_DIR)/python: $(JOB_SOURCE)/python.py
$(JOBS_SCRIPTED): | need-bench
	$(call step,COPY) install $< $@

.PHONY: lint-jobs
lint: lint-jobs

# Debian's linters, whatever else is first on PATH. Only Debian's Node finds ESLint's modules unaided.
lint-jobs: | need-lint
	@/usr/bin/perlcritic --quiet --harsh $(JOB_SOURCE)/*.pl
	@/usr/bin/flake8 $(JOB_SOURCE)/*.py
	@/usr/bin/mypy --strict --no-error-summary --cache-dir=/dev/null $(JOB_SOURCE)/*.py
	@NODE_PATH=/usr/share/nodejs /usr/bin/eslint --format unix --max-warnings 0 $(JOB_SOURCE)/*.js
