"""Check that a folder of src/ includes only itself and the libraries that it declares."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYER_LIST = "cmake/layers.cmake"
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)')
DECLARATION = re.compile(r"^verbfab_library\((\w+)([^)]*)\)", re.MULTILINE)

Layers = dict[str, list[str]]


def read_layers() -> Layers:
    layers: Layers = {}
    for name, rest in DECLARATION.findall((ROOT / LAYER_LIST).read_text()):
        for used in rest.split("STILL_USES")[0].split()[1:]:
            if used not in layers:
                sys.exit(f"{LAYER_LIST}: {name} uses {used}, which does not stand above it")
        layers[name] = rest.split()
    return layers


def include_faults(path: Path, layer: str, layers: Layers) -> Iterator[str]:
    allowed = [layer, *layers[layer]]
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if not include:
            continue
        header = include[1]
        folder = os.path.normpath(header).split("/")[0]
        if folder in layers and folder not in allowed:
            yield f"{path}:{number}: {layer} may not include {header}: it does not use {folder}"
        elif folder not in layers:
            yield f'{path}:{number}: name the header by its layer, as "LAYER/{Path(header).name}"'


def faults(source: Path, layers: Layers) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        layer = path.relative_to(source).parts[0]
        if layer in layers:
            yield from include_faults(path, layer, layers)
        else:
            yield f"{path}: is in no layer; move it, or add its folder to {LAYER_LIST}"


if __name__ == "__main__":
    source_folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "src"
    sys.exit("\n".join(faults(source_folder, read_layers())) or None)
