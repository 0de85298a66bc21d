"""The manual page and the command reference agree with the help, which comes from the tables."""

import re
import unittest

import support
from cli import reference


def plain_text(roff):
    return re.sub(r"\\f[BIP]", "", roff).replace("\\-", "-").replace("\\(aq", "'")


REFERENCE = "docs/reference/commands.md"
PAGES = {
    "share/verbfab.1": plain_text((support.SOURCE / "share/verbfab.1").read_text()),
    REFERENCE: (support.SOURCE / REFERENCE).read_text(),
}


class ManualTest(unittest.TestCase):
    def assert_both_name(self, pattern, names):
        for path, page in PAGES.items():
            with self.subTest(path):
                self.assertEqual(set(re.findall(pattern, page)), names)

    def test_they_name_every_flag_and_no_other(self):
        flags = {flag for text in reference.helps().values() for flag in reference.flags(text)}
        self.assert_both_name(r"(?<![\w-])--[a-z][a-z-]*", flags | {"--version"})

    def test_the_overview_lists_the_flags_of_every_command(self):
        flags = {flag for text in reference.helps().values() for flag in reference.flags(text)}
        self.assertEqual(set(reference.flags(support.verbfab("--help").check().stdout)), flags)

    def test_they_name_every_variable_and_no_other(self):
        self.assert_both_name(r"VERBFAB_[A-Z_]+", reference.variables())

    def test_the_manual_page_has_each_command_as_its_help_does(self):
        sections = PAGES["share/verbfab.1"].split("\n.SS ")[1:]
        found = dict(section.split("\n", 1) for section in sections)
        self.assertEqual(set(found), set(reference.helps()))
        for command, text in reference.helps().items():
            usage, _, summary, *_, example = text.replace("`", "").splitlines()
            for line in usage.removeprefix("Usage: ").removesuffix(" [--help]"), summary, example:
                self.assertIn(line.strip(), found[command].splitlines())

    def test_the_reference_has_a_heading_for_each_command(self):
        headings = " ".join(re.findall(r"^#+ (.*)", PAGES[REFERENCE], re.MULTILINE))
        self.assertEqual(set(reference.helps()) - set(re.findall(r"\w+", headings)), set())

    def test_each_fault_action_and_key_is_described(self):
        page = (support.SOURCE / "docs/guide/faults.md").read_text()
        quoted = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", page))))
        for action, keys in reference.fault_keys().items():
            self.assertEqual({action, *keys} - quoted, set())


if __name__ == "__main__":
    support.main()
