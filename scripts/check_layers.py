"""Check that a folder of src/ includes only itself and the libraries that it declares,
and that only their own folders know one adapter or link layer from another."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
LAYER_LIST = "cmake/layers.cmake"
INCLUDE = re.compile(r'\s*#\s*include\s*"([^"]+)')
DECLARATION = re.compile(r"^verbfab_library\((\w+)([^)]*)\)", re.MULTILINE)
ADAPTER_LIST = "src/providers/adapters.h"
LINK_LAYER_LIST = "src/net/link_layer.h"
COMMENT_OR_STRING = re.compile(r"""/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\])'""", re.DOTALL)

Layers = dict[str, list[str]]


def read_layers() -> Layers:
    layers: Layers = {}
    for name, rest in DECLARATION.findall((ROOT / LAYER_LIST).read_text()):
        for used in rest.split()[1:]:
            if used not in layers:
                sys.exit(f"{LAYER_LIST}: {name} uses {used}, which does not stand above it")
        layers[name] = rest.split()
    return layers


def layer_of(path: Path, layers: Layers) -> str:
    """The library of a file, which is named from src/."""
    folder = path.parts[0]
    parts = (name for name in layers if name.startswith(f"{folder}_"))
    return next((name for name in parts if f"{folder}_{path.name}".startswith(name)), folder)


def numbered_lines(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each line's number, its code without comments and strings, and its whole text."""
    text = path.read_text()
    code = COMMENT_OR_STRING.sub(lambda found: "\n" * found[0].count("\n"), text)
    lines = zip(code.split("\n"), text.split("\n"), strict=True)
    for number, (bare, line) in enumerate(lines, start=1):
        yield number, bare, line


def link_layer_faults(path: Path, folder: str) -> Iterator[str]:
    names = re.findall(r"\bX\((\w+)\)", (ROOT / LINK_LAYER_LIST).read_text())
    if folder in (f"net/{name}" for name in (*names, "subnet")):
        return
    kinds = "|".join((*names, "roce", "infiniband", "ethernet"))
    pointer = r"(fabric->subnet|node->place)"
    in_code = (
        rf"\b({kinds})_link_layer\b|\b((port|subnet|fabric|node|link)_)?is_(opa|roce)\b"
        r"|[!=]= IBV_LINK_LAYER_|cmp\(.*link_layer.*->name"
        rf"|{pointer} (\?|&&|\|\||[!=]=)|(!|if \(|&& |\|\| )[\w>.-]*{pointer}\b(?!->)"
    )
    for number, bare, _ in numbered_lines(path):
        if re.search(in_code, bare):
            yield f"{path}:{number}: only a link layer may name itself; ask {LINK_LAYER_LIST}"


def adapter_faults(path: Path) -> Iterator[str]:
    names = "|".join(re.findall(r"ROW\((\w+)\)", (ROOT / ADAPTER_LIST).read_text()))
    in_code = rf"(?i)(?<![a-z])({names})(?![a-z])|\badapter [!=]= \d|switch \(.*\badapter\)"
    in_text = rf'#\s*include "providers/\w+/|cmp\(.*"({names})"'
    for number, bare, line in numbered_lines(path):
        if re.search(in_code, bare) or re.search(in_text, line):
            yield f"{path}:{number}: only providers may name an adapter; ask one of its tables"


def include_faults(path: Path, layer: str, layers: Layers) -> Iterator[str]:
    allowed = [layer, *layers[layer]]
    for number, line in enumerate(path.read_text().splitlines(), start=1):
        include = INCLUDE.match(line)
        if not include:
            continue
        header = include[1]
        folder = layer_of(Path(os.path.normpath(header)), layers)
        if folder in layers and folder not in allowed:
            yield f"{path}:{number}: {layer} may not include {header}: it does not use {folder}"
        elif folder not in layers:
            yield f'{path}:{number}: name the header by its layer, as "LAYER/{Path(header).name}"'


def faults(source: Path, layers: Layers) -> Iterator[str]:
    for path in sorted(source.rglob("*.[ch]")):
        layer = layer_of(path.relative_to(source), layers)
        if not layer.startswith("providers"):
            yield from adapter_faults(path)
        yield from link_layer_faults(path, str(path.relative_to(source).parent))
        if layer in layers:
            yield from include_faults(path, layer, layers)
        else:
            yield f"{path}: is in no layer; move it, or add its folder to {LAYER_LIST}"


if __name__ == "__main__":
    source_folder = Path(sys.argv[1]) if len(sys.argv) > 1 else ROOT / "src"
    sys.exit("\n".join(faults(source_folder, read_layers())) or None)
