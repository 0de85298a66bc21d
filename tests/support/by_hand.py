"""A small InfiniBand fabric that a test configures with SMPs of its own, in place of a manager.

a --1 left 2,3,4 === 2,3,4 right 1-- b
"""

from collections.abc import Mapping
from typing import Self

from .fabric import Fabric
from .process import Word
from .workspace import program, scratch_dir

SWITCH_INFO, PORT_INFO, LINEAR_TABLE, RANDOM_TABLE = 0x12, 0x15, 0x19, 0x1A
ARMED, ACTIVE = 3, 4
NO_PORT = 0xFF
HOST_PORT = 1
TRUNK = (2, 3, 4)
PATHS = {"a": "0", "left": "0,1", "right": "0,1,2", "b": "0,1,2,1"}
LIDS = {"a": 1, "b": 2, "left": 3, "right": 4}


def _topology() -> str:
    lines = []
    for host, switch, other in (("a", "left", "right"), ("b", "right", "left")):
        lines += [f'Hca 1 "{host}"', f'[1] "{switch}"[1]', ""]
        lines += [f'Switch 4 "{switch}"', f'[1] "{host}"[1]']
        lines += [*(f'[{port}] "{other}"[{port}]' for port in TRUNK), ""]
    return "\n".join(lines)


class ByHand(Fabric):
    """For a `with` block, its ports are active and have LIDS. Its tables are empty."""

    def __init__(self, *options: Word) -> None:
        path = scratch_dir() / "two-switches.net"
        path.write_text(_topology())
        super().__init__("--topology", path, "--sm", "none", *options)

    def __enter__(self) -> Self:
        super().__enter__()
        try:
            self._activate()
        except BaseException:
            self.__exit__()
            raise
        return self

    def smp(self, node: str, attribute: int, modifier: int, data: bytes = b"") -> bytearray:
        """Get an attribute, or set it if there is data."""
        words: list[Word] = [PATHS[node], attribute, modifier, *([data.hex()] if data else [])]
        return bytearray.fromhex(self.run(program("send_smp"), *words, node="a").check().stdout)

    def _activate(self) -> None:
        ports = [("a", 1), ("b", 1)]
        ports += [(switch, port) for switch in ("left", "right") for port in (0, HOST_PORT, *TRUNK)]
        infos = {place: self.smp(place[0], PORT_INFO, place[1]) for place in ports}
        for state in (ARMED, ACTIVE):
            for (node, port), info in infos.items():
                info[16:20] = LIDS[node].to_bytes(2) + LIDS["a"].to_bytes(2)
                info[32:34] = (state if port else 0, 0)
                self.smp(node, PORT_INFO, port, info)

    def set_linear(self, switch: str, ports: Mapping[str, int]) -> None:
        """Replace a switch's table: `ports` has the way to each node."""
        table = bytearray([NO_PORT] * 64)
        for node, port in ports.items():
            table[LIDS[node]] = port
        self.smp(switch, LINEAR_TABLE, 0, table)
        info = self.smp(switch, SWITCH_INFO, 0)
        info[6:8] = max(LIDS.values()).to_bytes(2)
        self.smp(switch, SWITCH_INFO, 0, info)

    def set_random(self, switch: str, ports: Mapping[str, int], default: int = NO_PORT) -> None:
        valid, block = 0x80, 1000
        entries = (LIDS[node].to_bytes(2) + bytes((valid, port)) for node, port in ports.items())
        self.smp(switch, RANDOM_TABLE, block, b"".join(entries).ljust(64, b"\0"))
        info = self.smp(switch, SWITCH_INFO, 0)
        info[8] = default
        self.smp(switch, SWITCH_INFO, 0, info)


def routes(switch: str, trunk_port: int = TRUNK[0]) -> dict[str, int]:
    """A right table for a switch."""
    host = {"left": "a", "right": "b"}[switch]
    return {**dict.fromkeys(LIDS, trunk_port), host: HOST_PORT, switch: 0}
