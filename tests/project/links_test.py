"""Every link and file that the manual names exists, and so does every page that the code names."""

import re
import unittest

import support

ROOT = support.SOURCE
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *MANUAL]
ALL_PAGES = [*PAGES, *sorted((ROOT / "tests").glob("*/README.md"))]
TOP_FOLDERS = ("bench", "cmake", "docs", "examples", "scripts", "share", "src", "tests")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links_of(page):
    """The target and the anchor of each link that stays in the project."""
    found = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def paths_of(page):
    """The quoted paths of the project's files. One with capitals, as in NAME.c, is a pattern."""
    folders = {*TOP_FOLDERS, *(folder.name for folder in (ROOT / "src").iterdir())}
    quoted = re.findall(r"`([a-z]+/[a-z0-9_/.*-]*)`", prose_of(page))
    return [p for p in quoted if p.partition("/")[0] in folders or p.endswith((".c", ".h"))]


def exists(path, page):
    """A path may leave out "src/", and a module's may leave out its ending."""
    places = (ROOT, ROOT / "src", page.parent)
    return any(any(place.glob(path + ending)) for place in places for ending in ("", ".[ch]"))


class References(unittest.TestCase):
    def test_links_lead_somewhere(self):
        for page in ALL_PAGES:
            for target, anchor in links_of(page):
                with self.subTest(page.name, link=f"{target}#{anchor}"):
                    self.assertTrue(target.exists())
                    self.assertTrue(not anchor or anchor in anchors_of(target))

    def test_named_files_exist(self):
        named = [(page, path) for page in ALL_PAGES for path in paths_of(page)]
        self.assertTrue(named)
        self.assertEqual([(page.name, path) for page, path in named if not exists(path, page)], [])

    def test_the_readme_lists_every_page(self):
        listed = {target for target, _ in links_of(ROOT / "README.md")}
        self.assertEqual(set(MANUAL) - listed, set())

    def test_pages_that_the_code_names_exist(self):
        files = [file for folder in TOP_FOLDERS for file in (ROOT / folder).rglob("*.*")]
        for file in (f for f in files if f.suffix in (".c", ".h", ".py", ".1") and f.is_file()):
            for path in re.findall(r"\bdocs/[\w/-]+\.md", file.read_text()):
                with self.subTest(file.name, path=path):
                    self.assertTrue((ROOT / path).exists())


if __name__ == "__main__":
    support.main()
