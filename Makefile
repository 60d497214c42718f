# A thin layer over CMake. CMAKE_FLAGS takes its options, as in `make CMAKE_FLAGS=-DTUTTI_CUDA=OFF`.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
SECONDS ?= 600
MAKEFLAGS += --no-print-directory

export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)

.PHONY: all all-threads configure demo test test-python test-gpu test-threads test-arm64 soak fuzz fuzz-packages install lint bench clean

all: configure
	cmake --build "$(BUILD)" --parallel $(JOBS)

configure:
	cmake -S . -B "$(BUILD)" $(CMAKE_FLAGS)

demo:
	@scripts/install_packages.sh build
	@$(MAKE) configure
	cmake --build "$(BUILD)" --parallel $(JOBS) --target tutti_command
	@scripts/demo.sh "$(BUILD)"

test:
	@scripts/install_packages.sh build test
	@$(MAKE) all
	@python3 scripts/run_tests.py "$(BUILD)"

test-python:
	@scripts/test_python.sh "$(BUILD)"

test-gpu: all
	@python3 tests/gpu/run.py "$(BUILD)"

all-threads:
	@$(MAKE) configure BUILD="$(BUILD)-threads" CMAKE_FLAGS="$(CMAKE_FLAGS) -DTUTTI_CUDA=OFF -DTUTTI_SANITIZE=thread"
	cmake --build "$(BUILD)-threads" --parallel $(JOBS) \
	    --target rccl-UnitTests rccl-UnitTestsFixtures tutti-ApiTests tutti-FailureTests

test-threads:
	@scripts/install_packages.sh build test
	@$(MAKE) all-threads
	@scripts/test_threads.sh "$(BUILD)-threads"

test-arm64:
	@scripts/install_packages.sh build test arm64
	@scripts/test_arm64.sh "$(BUILD)-arm64"

soak: all
	TUTTI_TEST_SOAK_SECONDS=$(SECONDS) TUTTI_TEST_TIMEOUT=$$(($(SECONDS) + 200)) \
	    "$(BUILD)/test/tutti-FailureTests" --gtest_filter='Soak.*'

# $(call fuzz,NAME,OTHER SOURCES AND FLAGS,ARGUMENTS) builds and runs tests/fuzz/NAME.c.
define fuzz
	mkdir -p "$(BUILD)/fuzz/$(1)-corpus"
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GNU_SOURCE -DTUTTI_NO_CUDA_HEADERS \
	    -Iinclude -Isrc tests/fuzz/$(1).c $(2) -o "$(BUILD)/fuzz/$(1)"
	cd "$(BUILD)/fuzz" && ./$(1) -max_total_time=$(SECONDS) -verbosity=0 -print_final_stats=1 $(1)-corpus $(3)
endef
# Of the library that a folder of src/cli defines, up to the line that links it.
sources_of = $(addprefix src/cli/$(1)/,$(shell sed -n '/^add_library/,/^target_link/p' src/cli/$(1)/CMakeLists.txt | grep -o ' [a-z_]*\.c'))
READERS = src/cli/args.c src/base/json.c -lfyaml

fuzz: fuzz-greeting fuzz-logs fuzz-plans

fuzz-packages:
	@scripts/install_packages.sh build fuzz

fuzz-greeting: fuzz-packages
	$(call fuzz,greeting,src/link/greeting.c src/link/entry.c,-max_len=1024)

fuzz-logs: fuzz-packages
	$(call fuzz,logs,-DTUTTI_HAVE_FYAML -Xlinker --defsym=ncclGetLastError=0 $(call sources_of,trace) src/trace/event.c src/plan/signature.c src/cli/samples.c \
	    $(READERS),-max_len=8192 "$(CURDIR)/tests/tools/logs/v1")

fuzz-plans: fuzz-packages
	$(call fuzz,plans,-D_exit=refuse $(call sources_of,suite) $(READERS),-max_len=4096 -close_fd_mask=2 \
	    "$(CURDIR)/tests/suite/plans")

install: all
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(PREFIX)"

lint:
	@scripts/install_packages.sh build lint
	@$(MAKE) configure
	@scripts/lint.sh "$(BUILD)"

# A peer that cannot be installed costs only its interface, which the sweep then says.
bench:
	@scripts/install_packages.sh build
	-@scripts/install_packages.sh test mpi
	@$(MAKE) all
	-@scripts/test_python.sh "$(BUILD)" --prepare
	python3 bench/sweep.py --build "$(BUILD)" --interface all $(BENCH_FLAGS)

clean:
	if [ -e "$(BUILD)/CMakeCache.txt" ]; then rm -rf "$(BUILD)"; fi
