"""Check that a folder of src/ includes only itself and the layers before it."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYER_LIST = "cmake/layers.cmake"
INCLUDE = re.compile(r'\s*#\s*include\s*(["<])([^">]+)')


def read_layers() -> list[str]:
    found = re.search(r"set\(VERBFAB_LAYERS([^)]*)\)", (ROOT / LAYER_LIST).read_text())
    if not found:
        sys.exit(f"{LAYER_LIST} does not set VERBFAB_LAYERS")
    return found[1].split()


def include_faults(path: Path, layer: str, layers: list[str]) -> Iterator[str]:
    allowed = layers[: layers.index(layer) + 1]
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if not include:
            continue
        quote, header = include.groups()
        folder = os.path.normpath(header).split("/")[0]
        if folder in layers and folder not in allowed:
            yield f"{path}:{number}: {layer} may not include {header}: {folder} is a later layer"
        elif quote == '"' and folder not in layers:
            yield f'{path}:{number}: name the header by its layer, as "LAYER/{Path(header).name}"'


def faults(source: Path, layers: list[str]) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        layer = path.relative_to(source).parts[0]
        if layer in layers:
            yield from include_faults(path, layer, layers)
        else:
            yield f"{path}: is in no layer; move it, or add its folder to {LAYER_LIST}"


if __name__ == "__main__":
    source_folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "src"
    sys.exit("\n".join(faults(source_folder, read_layers())) or None)
