"""Findings have IDs and call stacks, and --suppress accepts them."""

import functools
import re
import subprocess
import unittest
from pathlib import Path

import support

SOURCE = Path(__file__).with_name("traced.c")
ALL = {"deregistered-key", "short-receive", "object-in-use", "resources-left"}
STACKS = [
    ("deregistered-key", "request posted", "use_stale_key", "posted"),
    ("deregistered-key", "region registered", "use_stale_key", "registered"),
    ("deregistered-key", "region deregistered", "use_stale_key", "deregistered"),
    ("short-receive", "request posted", "receive_too_little", "received"),
    ("object-in-use", "called", "main", "called"),
    ("resources-left", "object created", "main", "created"),
]


@functools.cache
def traced():
    path = support.scratch_dir() / "traced"
    flags = ["-D_GNU_SOURCE", "-O2", "-g", "-fomit-frame-pointer"]
    subprocess.run(["cc", *flags, SOURCE, "-o", path, "-libverbs"], check=True)
    return path


def line_of(mark):
    return SOURCE.read_text().partition(f"/* {mark} */")[0].count("\n") + 1


def run(*options, prefix=()):
    return support.run_private(*prefix, traced(), options=("--check=strict", *options))


def ids(result):
    return set(re.findall(r"^verbfab: .* \[([a-z-]+)\]$", result.stderr, re.M))


def saved(text):
    path = support.scratch_dir() / "accepted"
    path.write_bytes(text.encode())
    return path


class Table(unittest.TestCase):
    def test_the_manual_has_an_entry_for_each_id(self):
        table = (support.SOURCE / "src/datapath/findings.h").read_text()
        manual = (support.SOURCE / "docs/reference/findings.md").read_text()
        self.assertCountEqual(
            re.findall(r"^\| `(.+?)` \| \S", manual, re.M),
            set(re.findall(r'X\(\w+,[\s\\]+"(.+?)"', table)),
        )


class Stacks(unittest.TestCase):
    def assert_stacks(self, text):
        for finding, role, function, mark in STACKS:
            frame = rf"#\d+ {function} \S*traced.c:{line_of(mark)}\n"
            self.assertRegex(
                text, rf"\[{finding}\]\n( .*\n)*    {role} at:\n( {{8}}.*\n)* +{frame}"
            )

    def test_they_name_the_lines_before_the_program_sees_the_failure(self):
        for options in (("--path", "direct"), ("--path", "packet"), ("--adapter", "hns")):
            with self.subTest(options):
                result = run(*options)
                self.assertEqual((result.returncode, ids(result)), (1, ALL), result)
                self.assertIn("region deregistered at", result.stderr.partition("seen\n")[0])
                for mark in ("posted", "received"):
                    self.assertRegex(
                        result.stderr, rf"posted at:\n( {{8}}.*\n)*.*c:{line_of(mark)}\n"
                    )

    def test_a_late_finding_shows_the_call_that_caused_it(self):
        for name in ("completion_after_reset", "inline_size_of_a_page"):
            program = support.program(name, "tests/bugs")
            frame = re.compile(rf"#\d+ main \S*{name}.c:\d+")
            words = ("run", "--private", "--check", "--", program, "bug")
            with support.Process(support.product(), *words) as bug:
                bug.wait_for(lambda: frame.search(bug.errors()), "the stack")  # noqa: B023

    def test_the_log_has_them_after_the_program_has_gone(self):
        with support.Fabric("--check") as fabric:
            fabric.run(traced()).check()
            support.wait_until(lambda: "resources-left" in str(fabric.query("log")), "the end")
            self.assert_stacks(support.verbfab("log", "--fabric", fabric.name).stdout)


class Suppressions(unittest.TestCase):
    def test_ids_and_lists(self):
        result = run("--suppress", "short-receive,object-in-use", "--suppress", "resources-left")
        self.assertEqual((result.returncode, ids(result)), (1, {"deregistered-key"}))
        self.assertEqual(run("--suppress", ",".join(ALL)).check().stderr, "seen\n")

    def test_a_file_names_functions_and_libraries(self):
        for text, accepted in (
            ("function=use_*", {"deregistered-key"}),
            (
                "\ufeff# Why.\r\n\r\nshort-*,\tobject-in-use # so",
                {"short-receive", "object-in-use"},
            ),
            ("resources-left function=make_end\nobject-in-use function=no", {"resources-left"}),
            ("object-in-use library=libibverbs", {"object-in-use"}),
            ("function=main library=libother*", set()),
            ("library=traced", ALL),
        ):
            with self.subTest(text):
                result = run("--suppress", saved(text))
                self.assertEqual(
                    (result.returncode, ids(result)), (accepted != ALL, ALL - accepted)
                )

    def test_a_nested_run_inherits_them_and_counts_for_the_outer_one(self):
        inner = (support.product(), "run", "--suppress", "object-in-use", "--")
        result = run("--suppress", saved("function=use_stale_key\nshort-receive"), prefix=inner)
        self.assertEqual((result.returncode, ids(result)), (1, {"resources-left"}))

    def test_the_log_marks_them(self):
        with support.Fabric() as fabric:
            rules = saved("object-in-use\nfunction=use_stale_key")
            support.verbfab("run", "--fabric", fabric.name, "--suppress", rules, traced()).check()
            marked = {
                entry["id"] for entry in fabric.query("log")["entries"] if entry["suppressed"]
            }
            self.assertEqual(marked, {"object-in-use", "deregistered-key"})

    def test_mistakes_are_refused_with_a_remedy(self):
        for argument, status, says in (
            ("resource_left", 2, "the nearest is resources-left"),
            ("resource_left library=libx.so", 2, "the nearest is resources-left"),
            (",", 2, "needs an ID or a file"),
            ("missing.supp", 1, "missing.supp"),
            (saved("\npeer-gone fun:main"), 2, "accepted:2: .* function=NAME"),
        ):
            result = run("--suppress", argument)
            self.assertEqual(result.returncode, status, result)
            self.assertRegex(result.stderr, says)


if __name__ == "__main__":
    support.main()
