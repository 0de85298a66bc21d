"""Regions keep their pages, and pinned pages count as locked memory."""

import ctypes.util
import resource
import sys
import unittest
from pathlib import Path

import support
from support.runner import not_installed
from support.sandbox import compile_program

LIMIT = 1 << 20


class PinnedRegionsTest(unittest.TestCase):
    def run_cases(self, *options, before=(), hooks=(), without=()):
        program = support.program("pinned_regions")
        listed = support.run(program).check().stdout.split()
        cases = [*hooks, *(case for case in listed if case not in without)]
        result = support.run_private(*before, program, *cases, options=options).check()
        self.assertEqual(
            [line for line in result.stdout.splitlines() if line.startswith("ok ")],
            [f"ok {case}" for case in cases],
        )

    def library(self, name):
        return ctypes.util.find_library(name) or not_installed(f"lib{name}")

    def test_each_adapter_path_and_memory_mode(self):
        for adapter in ("rxe", "hns"):
            for path in ("direct", "packet"):
                for mode in ((), ("--share-memory",)):
                    with self.subTest(adapter=adapter, path=path, mode=mode):
                        self.run_cases("--adapter", adapter, "--path", path, *mode)

    def test_under_a_containers_policy(self):
        self.run_cases(before=(support.program("confine"), "EPERM"))

    def test_under_ucx_hooks(self):
        self.library("ucm")
        for mode in ("bistro", "reloc"):
            with self.subTest(mode):
                self.run_cases(before=("env", f"UCX_MEM_MMAP_HOOK_MODE={mode}"), hooks=["with_ucx"])

    def test_under_libfabric_hooks(self):
        self.run_cases(hooks=["with_libfabric"])

    def test_under_jemalloc(self):
        # Without decay it gives pages back at once, so that a later block has other ones.
        script = f'LD_PRELOAD={self.library("jemalloc")}:$LD_PRELOAD exec "$@"'
        before = ("env", "MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0", "sh", "-c", script, "sh")
        self.run_cases(before=before)

    def test_where_code_may_not_be_made_writable(self):
        # prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN), which exec keeps.
        deny = "import ctypes, os, sys; assert not ctypes.CDLL(None).prctl(65, 1, 0, 0, 0)"
        if support.run(sys.executable, "-c", deny).returncode:
            self.skipTest("the kernel has no such policy")
        self.run_cases(
            before=(sys.executable, "-c", f"{deny}; os.execv(sys.argv[1], sys.argv[1:])")
        )

    def test_under_a_sanitizers_allocator(self):
        source = Path(__file__).parents[1] / "programs" / "pinned_regions.c"
        for sanitizer in ("address", "thread"):
            with self.subTest(sanitizer):
                flags = (f"-fsanitize={sanitizer}", "-D_GNU_SOURCE", f"-I{source.parent}")
                program = compile_program(source.read_text(), *flags, "-libverbs")
                env = {"ASAN_OPTIONS": "quarantine_size_mb=0:detect_leaks=0"}
                support.run_private(program, "freed", "reallocated", env=env).check()

    def test_under_valgrind(self):
        support.require("valgrind")
        cases = ["unmapped", "partly_mapped_over", "remapped", "discarded", "overlapping"]
        command = ["valgrind", "-q", "--error-exitcode=9", support.program("pinned_regions")]
        support.run_private(*command, *cases).check()


class LockedMemoryTest(unittest.TestCase):
    def setUp(self):
        support.require("prlimit")
        hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        if hard != resource.RLIM_INFINITY and hard <= 2 * LIMIT:
            self.skipTest("the limit on locked memory is too low to be lowered")

    def run_cases(self, *cases, options=(), outside=(), inside=()):
        command = [*inside, support.program("locked_memory"), *cases]
        result = support.run(
            *outside, support.product(), "run", "--private", *options, "--", *command
        )
        self.assertEqual(result.check().stdout.split()[1::2], list(cases))
        return result

    def test_the_inherited_limit_does_not_bind(self):
        cases = ("drop_capabilities", "is_free", "raise_to_hard_limit", "is_free")
        for limit in ("0", f"65536:{LIMIT}"):
            with self.subTest(limit):
                self.run_cases(*cases, outside=("prlimit", f"--memlock={limit}"))

    def test_a_lowered_limit_binds(self):
        cases = ("is_bound", "counts_for_the_process", "on_demand_is_free", "nothing_may_be_locked")
        self.run_cases("drop_capabilities", "lower", *cases)

    def test_a_limit_that_a_shell_lowered_binds(self):
        shell = ("sh", "-c", f'ulimit -l {LIMIT // 1024}; exec "$@"', "sh")
        self.run_cases("drop_capabilities", "is_bound", inside=shell)

    def test_the_capability_lifts_a_lowered_limit(self):
        self.run_cases("lower", "capability_counts")

    def test_the_option_binds_and_is_explained(self):
        result = self.run_cases("is_bound", options=("--check", "--limit", f"memlock={LIMIT}"))
        self.assertRegex(result.stderr, r"ENOMEM.*`ulimit -l` is 1024 KiB, as --limit memlock")

    def test_hns_pins_its_rings(self):
        options = ("--adapter", "hns", "--limit", f"memlock={LIMIT}")
        self.run_cases("rings_count", "registering_again_replaces", options=options)


if __name__ == "__main__":
    support.main()
