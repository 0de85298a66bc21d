"""Descriptors, memory and disk run out: the error names which, and nothing is lost."""

import re
import shutil
import unittest
from pathlib import Path

import support
from support.sandbox import SandboxTest, compile_program

DESCRIPTORS = r"ulimit -H?n"
MEMORY = r"out of memory|Cannot allocate memory"
MOUNTS = ("unshare", "--map-root-user", "--mount")
# It stands in for the service's allocator, and fails the call that $FAILING counts to.
ALLOCATOR = r"""
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);

static int fails(void)
{
    static long calls;

    if (++calls != atol(getenv("FAILING")))
        return 0;
    symlink("failed", getenv("MARK"));
    errno = ENOMEM;
    return 1;
}

void *malloc(size_t bytes) { return fails() ? 0 : __libc_malloc(bytes); }
void *calloc(size_t count, size_t bytes) { return fails() ? 0 : __libc_calloc(count, bytes); }
void *realloc(void *old, size_t bytes) { return fails() ? 0 : __libc_realloc(old, bytes); }
"""


def traffic():
    return (support.program("hold_resources"), 1, 0, 64)


class Shortage(SandboxTest):
    def assert_names(self, result, resource):
        """It has either worked, or said what it lacks."""
        self.assertIn(result.returncode, (0, 1), result)
        self.assertNotIn("crashed", result.stderr, result)
        if result.returncode:
            self.assertRegex(result.stderr, resource, result)
        else:
            self.assertIn("status 0\n", result.stdout, result)

    def skip_if_sanitized(self):
        if re.search(rb"__[at]san_init", support.product().read_bytes()):
            self.skipTest("a sanitizer needs descriptors, addresses and the allocator for itself")


class Descriptors(Shortage):
    def sweep(self, attempt, first=4):
        """With 3, the loader itself cannot start a program."""
        self.skip_if_sanitized()
        for limit in range(first, 64):
            result = attempt(limit)
            with self.subTest(limit=limit):
                self.assert_names(result, DESCRIPTORS)
            if not result.returncode:
                self.assertGreater(limit, first)
                return
        self.fail("no limit was enough")

    def test_each_limit_of_a_private_run(self):
        def attempt(limit):
            result = self.shell(f'ulimit -n {limit}; exec "$V" run --private -- "$@"', *traffic())
            self.assertEqual(self.fabrics(), [])
            return result

        self.sweep(attempt)

    def test_each_limit_of_a_program(self):
        for options in ((), ("--share-memory",), ("--adapter", "hns")):
            run = ("run", "--private", "--check", *options, "--", "prlimit")
            self.sweep(lambda limit, run=run: self.verbfab(*run, f"-n{limit}", *traffic()))

    def test_each_limit_of_a_service_that_then_works_again(self):
        status = self.up(*support.SERVICE_PATH)
        table = Path(f"/proc/{status['pid']}/fd")
        holder, _ = self.hold()
        idle = len(list(table.iterdir()))
        env = {"VERBFAB_DIR": status["directory"]}

        def attempt(limit):
            support.run("prlimit", f"--pid={status['pid']}", f"--nofile={limit}:").check()
            result = self.verbfab("run", "--", *traffic(), env=env, timeout=20)
            support.wait_until(lambda: len(list(table.iterdir())) == idle, "descriptors to close")
            return result

        self.sweep(attempt, idle)
        holder.wait().check()


class Memory(Shortage):
    def test_limits_on_addresses_and_file_size(self):
        self.skip_if_sanitized()
        for limit in ("-v 1000000", "-f 1000"):
            for script in (
                f'ulimit {limit}; "$V" run --private -- "$@"',
                f'"$V" run --private --share-memory -- sh -c \'ulimit {limit}; "$@"\' sh "$@"',
            ):
                self.assert_fails(self.shell(script, *traffic()), 1, f"`ulimit {limit[:2]}")

    def fail_allocations(self, stride, *options):
        """Runs a copy of the product, whose service is a script that brings the allocator in."""
        self.skip_if_sanitized()
        allocator = compile_program(ALLOCATOR, "-shared", "-fPIC")
        copy = support.scratch_dir()
        for folder in ("bin", "lib"):
            shutil.copytree(support.product().parents[1] / folder, copy / folder)
        service = copy / "lib/verbfab/verbfab-service"
        real = service.rename(service.with_name("real"))
        service.write_text(f'#!/bin/sh\nLD_PRELOAD={allocator} exec {real} "$@"\n')
        service.chmod(0o755)
        mark = copy / "mark"
        for number in range(1, 10**6, stride):
            env = {**self.env, "FAILING": str(number), "MARK": str(mark)}
            with self.subTest(allocation=number):
                run = (copy / "bin/verbfab", "run", "--private", *options, "--")
                self.assert_names(support.run(*run, *traffic(), env=env, timeout=20), MEMORY)
                self.assertEqual(self.fabrics(), [])
            if not mark.is_symlink():
                self.assertGreater(number, 100)
                return
            mark.unlink()

    def test_some_allocations_of_the_service(self):
        self.fail_allocations(3)

    @support.long
    def test_each_allocation_of_the_service(self):
        self.fail_allocations(1)
        self.fail_allocations(1, "--adapter", "hns", *support.SERVICE_PATH)


class Disk(Shortage):
    def on_small_disk(self, kibibytes, script, *words):
        """Runs bash in a tmpfs. `fill` uses up its room."""
        support.require("unshare", "mount")
        disk = support.scratch_dir()
        mount = f"mount -t tmpfs -o size={kibibytes}k none {disk}"
        trial = support.run(*MOUNTS, "sh", "-c", mount)
        if trial.returncode:
            raise unittest.SkipTest(f"no tmpfs in a mount namespace: {trial.stderr.strip()}")
        script = f"{mount}; cd {disk}; fill() {{ cat /dev/zero >filler 2>&-; }}; {script}"
        env = {**self.env, "V": str(support.product())}
        return support.run(*MOUNTS, "bash", "-c", script, "bash", *words, env=env)

    def test_output_to_a_full_device(self):
        self.up()
        for words in (
            "--help",
            "status",
            "nodes --json",
            "topo draw ring:3",
            "route ring:3",
            "report",
            "status --prometheus",
            "top --count 1 --interval 10ms",
        ):
            with self.subTest(words):
                result = self.shell(f'"$V" {words} >/dev/full')
                self.assert_fails(result, 1, "No space left on device; make room")

    def test_a_full_runtime_directory_is_named_and_passes(self):
        script = """export VERBFAB_RUNTIME_DIR=$PWD
            fill; "$V" run -- "$@"; echo full $?; ls */; rm filler
            "$V" up >/dev/null; "$V" run true; fill
            "$V" run --node new -- "$@"; echo node $?
            "$V" run --check=strict true; echo strict $?
            "$V" run --capture file -- "$@" >/dev/null
            rm filler; "$V" run --node new -- "$@" | tail -1; "$V" down >/dev/null"""
        result = self.on_small_disk(8192, script, *traffic())
        self.assertEqual(result.stdout, "full 1\nnode 1\nstrict 1\ndone\n", result)
        self.assertEqual(result.stderr.count("make room"), 4, result)
        self.assertEqual(result.stderr.count("VERBFAB_RUNTIME_DIR"), 2, result)

    def test_a_full_disk_spoils_no_earlier_report_or_dump(self):
        script = """echo earlier >page.html; "$V" route ring:3 --dump . >/dev/null; fill
            before=$(md5sum *)
            "$V" run --private --topology ring:9 --report page.html true; echo $?
            "$V" run --private --report new.html true; echo $?
            "$V" route fat-tree:4,2 --dump . >/dev/null; echo $?
            test "$before" = "$(md5sum *)" && echo same"""
        result = self.on_small_disk(256, script)
        self.assertEqual(result.stdout, "1\n1\n1\nsame\n", result)
        self.assertEqual(result.stderr.count("No space left on device; make room"), 3, result)

    def test_a_size_limit_spoils_no_earlier_report(self):
        self.up()
        page = support.scratch_dir() / "page.html"
        for size in (10, 10**6):
            script = f'yes | head -c {size} >{page}; ulimit -f 1; "$V" report {page}'
            self.assert_fails(self.shell(script), 1, "`ulimit -f`")
            self.assertEqual(page.read_text(), "y\n" * (size // 2))


if __name__ == "__main__":
    support.main()
