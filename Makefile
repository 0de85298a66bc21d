# A thin front for CMake and CTest.
#
#   make                      build the product into build/
#   make demo                 run perftest between two nodes
#   make test [TESTS=REGEX]   run the tests, or those whose names match
#   make test-long [TESTS=..] the same, with the tests that are marked as long
#   make test-schedules       run the transport through 550,000 simulated schedules
#   make test-conda           run conda-forge's current clients; needs micromamba
#   make soak [SEED=N]        kill 10,000 programs, or KILLS=N, under checked traffic
#   make fuzz [TARGETS=REGEX] [SECONDS=600]   run each fuzzer for that long
#   make test-sanitized       run the unit tests, and each fuzzer briefly, under the sanitizers
#   make test-threads         run the threaded tests under ThreadSanitizer
#   make coverage [TESTS=..]  count the lines and branches that the tests reach, by folder
#   make cross                build the product for AArch64 into build/aarch64/
#   make test-cross           run the unit tests for AArch64 under QEMU
#   make bench [SECTIONS=..]  measure speed and memory beside their peers
#   make lint [FILES=..]      run the linters; `make format` rewrites the layout
#   make install              honours PREFIX and DESTDIR
#   make package              build a .deb and a tarball into build/packages/
#   make packages             install the Debian packages that the build needs
#
# LTO=OFF, WERROR=ON and SANITIZE=address,undefined stay in force for a BUILD folder once given.

BUILD ?= build
PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
PYTHON ?= /usr/bin/python3
# Runs a command on the kernel's Soft-RoCE. The tests that compare with it skip without it.
RXE_VM := ../shared/reference/rxe-vm

export VERBFAB_BUILD := $(abspath $(BUILD))
# Debian puts the InfiniBand tools where an ordinary user's search path does not look.
export PATH := $(PATH):/usr/sbin:/sbin
MAKEFLAGS += --no-print-directory

# CMake refuses to change the generator of a folder that it has configured.
GENERATOR = $(if $(wildcard $(BUILD)/CMakeCache.txt),,$(if $(shell command -v ninja),-G Ninja))
# A second build of the same sources is much quicker with it.
CCACHE = $(if $(shell command -v ccache),-DCMAKE_C_COMPILER_LAUNCHER=ccache)
OPTIONS = $(foreach name,LTO WERROR SANITIZE FUZZ,$(if $($(name)),-DVERBFAB_$(name)=$($(name))))
CONFIGURE = cmake -S . -B $(BUILD) $(GENERATOR) $(OPTIONS) >/dev/null
COMPILE = cmake --build $(BUILD) --parallel $(JOBS)
CTEST = ctest --test-dir $(BUILD) --parallel $(JOBS) --output-on-failure --no-tests=error

# One build by clang serves the sanitized unit tests and the fuzzers.
SANITIZED = CC=clang $(MAKE) BUILD=$(BUILD)/fuzz SANITIZE=address,undefined FUZZ=ON
SECONDS ?= 600

.PHONY: coverage fuzz test-sanitized test-fuzzers
.PHONY: all packages configure-tests test-programs test test-long unit-test demo bench lint format \
	test-schedules test-conda test-threads cross test-cross soak install package clean
.NOTPARALLEL:

all:
	@$(CONFIGURE)
	@$(COMPILE) --target product

packages:
	@scripts/install-packages build

configure-tests:
	@scripts/install-packages build demo package test $(if $(wildcard $(RXE_VM)),vm)
	@$(CONFIGURE) -DVERBFAB_TESTS=ON

test-programs: configure-tests
	@$(COMPILE)

test: test-programs
	@$(CTEST) $(if $(TESTS),-R '$(TESTS)')
	@sed -En '/^(Allowed failure|Skipped) in /p' $(BUILD)/Testing/Temporary/LastTest.log

test-long: export VERBFAB_LONG_TESTS := 1
test-long: test

test-schedules: configure-tests
	@$(COMPILE) --target unit.transport.schedules
	@VERBFAB_SCHEDULES=200000 $(BUILD)/tests/unit/unit.transport.schedules

# usNIC needs conda-forge's libfabric, and is skipped without micromamba.
soak: export VERBFAB_SOAK_KILLS := $(or $(KILLS),10000)
soak: export VERBFAB_SOAK_SEED := $(or $(SEED),1)
soak: configure-tests
	@$(COMPILE) --target product soak-programs
	@VERBFAB_LONG_TESTS=1 VERBFAB_CONDA_TESTS=1 PYTHONPATH=tests $(PYTHON) -m unittest -v \
		soak.chaos_test soak.steps_test soak.scribble_test conda.datagrams_test.HaltedSenders

# Verbose, so that the reason for a skip is seen.
test-conda: test-programs
	@VERBFAB_CONDA_TESTS=1 $(CTEST) --verbose -R '^conda\.'

unit-test: configure-tests
	@$(COMPILE) --target unit-tests
	@$(CTEST) -L unit $(if $(TESTS),-R '$(TESTS)')

test-sanitized:
	@scripts/install-packages fuzz
	@$(SANITIZED) unit-test test-fuzzers

fuzz:
	@scripts/install-packages fuzz
	@VERBFAB_FUZZ_SECONDS=$(SECONDS) $(SANITIZED) test-fuzzers

# For a folder with FUZZ=ON.
test-fuzzers: configure-tests
	@$(COMPILE) --target fuzzers
	@$(CTEST) -L fuzz $(if $(TARGETS),-R '$(TARGETS)')

THREADED_TESTS = preload.threads_test clients.umad_test.Calls.test_threads_share_a_file \
	preload.attachment_test.DefaultMemory.test_children_forked_among_threads_use_old_and_new_contexts \
	preload.attachment_test.DefaultMemory.test_closing_a_device_under_its_event_thread_is_no_fatal_event \
	cli.progress_test.ProgressTest.test_decode_counts_its_way_through_the_file

# Not optimised, which halves the time to build it.
test-threads: private override BUILD := $(BUILD)/threads
test-threads:
	@scripts/install-packages build demo test
	@$(CONFIGURE) $(CCACHE) -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS='-g1 -Wno-psabi' \
		-DVERBFAB_SANITIZE=thread -DVERBFAB_TESTS=ON
	@$(COMPILE) --target product $(addprefix program.,threads process_calls umad_calls send_smp)
	@VERBFAB_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests $(PYTHON) -m unittest $(THREADED_TESTS)

# Not optimised, so that each count belongs to one line.
coverage: private override BUILD := $(BUILD)/coverage
coverage:
	@scripts/install-packages build demo package test cover
	@$(CONFIGURE) -DCMAKE_BUILD_TYPE=None -DVERBFAB_LTO=OFF -DVERBFAB_COVERAGE=ON -DVERBFAB_TESTS=ON
	@$(COMPILE)
	@$(PYTHON) scripts/measure_coverage.py $(BUILD) $(CTEST) $(if $(TESTS),-R '$(TESTS)')

# Not optimised, since it is there to be checked. To use it, build on an AArch64 machine.
cross test-cross: private override BUILD := $(BUILD)/aarch64
cross:
	@scripts/install-packages build cross
	@scripts/unpack-arm64 $(BUILD)/root
	@$(CONFIGURE) $(CCACHE) -DCMAKE_TOOLCHAIN_FILE=cmake/aarch64.cmake \
		-DCMAKE_SYSROOT=$(abspath $(BUILD))/root -DCMAKE_BUILD_TYPE=None \
		-DVERBFAB_LTO=OFF -DVERBFAB_WERROR=ON -DVERBFAB_TESTS=ON
	@$(COMPILE) --target product

test-cross: cross
	@scripts/install-packages emulate
	@$(COMPILE) --target unit-tests
	@# QEMU never frees its record of a mapping, and each schedule maps a whole fabric.
	@VERBFAB_SCHEDULES=5 $(CTEST) $(if $(TESTS),-R '$(TESTS)')

demo:
	@scripts/install-packages build demo
	@$(MAKE) all
	@$(BUILD)/bin/verbfab demo

bench:
	@scripts/install-packages build demo test bench
	@$(CONFIGURE) -DVERBFAB_TESTS=ON
	@$(COMPILE) --target product bench-programs
	@PYTHONPATH=tests $(PYTHON) -m bench $(SECTIONS) $(BENCH_OPTIONS)

lint: configure-tests
	@scripts/install-packages lint
	@scripts/lint $(FILES)

format:
	@scripts/install-packages lint
	@scripts/lint --format $(FILES)

install: all
	@cmake --install $(BUILD) --prefix "$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

# The folders in a package take their modes from the umask.
package:
	@scripts/install-packages build package
	@$(MAKE) all
	@umask 022 && cpack --config $(BUILD)/CPackConfig.cmake

clean:
	rm -rf $(BUILD)
