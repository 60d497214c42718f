# A thin layer over CMake. CMAKE_FLAGS takes its options, as in `make CMAKE_FLAGS=-DTUTTI_CUDA=OFF`.
BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
CMAKE_FLAGS ?=
BENCH_FLAGS ?=
SECONDS ?= 600
MAKEFLAGS += --no-print-directory

export CMAKE_GENERATOR ?= $(if $(shell command -v ninja),Ninja,Unix Makefiles)

.PHONY: all all-threads configure demo test test-gpu test-threads test-arm64 soak fuzz install lint bench clean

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

test-gpu: all
	@python3 tests/gpu/run.py "$(BUILD)"

all-threads:
	@$(MAKE) all BUILD="$(BUILD)-threads" CMAKE_FLAGS="$(CMAKE_FLAGS) -DTUTTI_CUDA=OFF -DTUTTI_SANITIZE=thread"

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

fuzz:
	@scripts/install_packages.sh fuzz
	mkdir -p "$(BUILD)/fuzz/corpus"
	clang -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -D_GNU_SOURCE -DTUTTI_NO_CUDA_HEADERS \
	    -Iinclude -Isrc tests/fuzz/greeting.c src/link/greeting.c src/link/entry.c -o "$(BUILD)/fuzz/greeting"
	cd "$(BUILD)/fuzz" && ./greeting -max_total_time=$(SECONDS) -max_len=1024 -verbosity=0 -print_final_stats=1 corpus

install: all
	DESTDIR="$(DESTDIR)" cmake --install "$(BUILD)" --prefix "$(PREFIX)"

lint:
	@scripts/install_packages.sh build lint
	@$(MAKE) configure
	@scripts/lint.sh "$(BUILD)"

bench: all
	python3 bench/versus_mpi.py --build "$(BUILD)" $(BENCH_FLAGS)

clean:
	if [ -e "$(BUILD)/CMakeCache.txt" ]; then rm -rf "$(BUILD)"; fi
