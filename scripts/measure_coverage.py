"""Run tests on a build with VERBFAB_COVERAGE, and print what they reach in each folder of src/.

usage: measure_coverage.py BUILD COMMAND...

BUILD/report/index.html then shows each line. The exit status is COMMAND's. A process that is killed
leaves no counts, so what only such processes do shows as not reached. The branches of a function
that is always inlined, as in src/proto/field.h, count once for each place that calls it.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FIGURES = ("line_covered", "line_total", "branch_covered", "branch_total")


def run_counting(build: Path, command: list[str]) -> int:
    """Leave the command's counts, and no older ones, beside the build's object files."""
    files = [notes.with_suffix(".gcda").relative_to(build) for notes in build.rglob("*.gcno")]
    # Tests run programs as other users, to whom the build may be closed. All add to the same files.
    with tempfile.TemporaryDirectory(prefix="verbfab-coverage-") as name:
        counts = Path(name)
        for file in files:
            (build / file).unlink(missing_ok=True)
            (counts / file).parent.mkdir(parents=True, exist_ok=True)
            (counts / file).touch()
        for path in (counts, *counts.rglob("*")):
            path.chmod(0o755 if path.is_dir() else 0o666)
        variables = {
            "GCOV_PREFIX": name,
            "GCOV_PREFIX_STRIP": str(len(build.parts) - 1),
            # Some tests leave a program no way to write, and many compare its stderr.
            "GCOV_ERROR_FILE": os.devnull,
        }
        status = subprocess.run(command, env=os.environ | variables).returncode
        for file in files:
            if (counts / file).stat().st_size:
                shutil.copyfile(counts / file, build / file)
    return status


def summarise(build: Path) -> dict[str, Counter[str]]:
    """Write the report, and return the figures of each folder."""
    report = build / "report"
    shutil.rmtree(report, ignore_errors=True)
    report.mkdir()
    command: list[str | Path] = ["gcovr", "--root", ROOT, "--filter", f"{ROOT}/src/", build]
    command += ["--object-directory", build, "--html-details", report / "index.html"]
    command += ["--json-summary", report / "summary.json"]
    subprocess.run(command, check=True)
    folders: dict[str, Counter[str]] = defaultdict(Counter)
    for file in json.loads((report / "summary.json").read_text())["files"]:
        # A row is a library, or a module of one.
        folder = Path(*Path(file["filename"]).parent.parts[:3])
        folders[str(folder)].update({figure: file[figure] for figure in FIGURES})
    return folders


def print_row(name: str, figures: Counter[str]) -> None:
    cells = []
    for kind in ("line", "branch"):
        reached, total = figures[f"{kind}_covered"], figures[f"{kind}_total"]
        share = f"{reached / total:.1%}" if total else "-"
        cells.append(f"{reached}/{total} {share:>6}")
    print(f"{name:<28}{cells[0]:>20}{cells[1]:>20}")


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    status = run_counting(build, sys.argv[2:])
    folders = summarise(build)
    print(f"\n{'Folder':<28}{'Lines':>20}{'Branches':>20}")
    for name, figures in sorted(folders.items()):
        print_row(name, figures)
    print_row("all", sum(folders.values(), Counter()))
    print(f"{build}/report/index.html shows each line.")
    return status


if __name__ == "__main__":
    sys.exit(main())
