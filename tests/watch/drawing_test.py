"""`topo draw` keeps names apart, and puts each switch on the level that it was built for."""

import collections
import re
from xml.etree import ElementTree

import support
from support.sandbox import SandboxTest

SVG = "{http://www.w3.org/2000/svg}"


class Cabling:
    """Writes a topology. A node whose name starts with `host` is an adapter."""

    def __init__(self):
        self.ports = collections.defaultdict(list)
        self.descriptions = {}

    def join(self, a, b, rate="4xHDR"):
        self.ports[a].append(f'"{b}"[{len(self.ports[b]) + 1}] # {rate}')
        self.ports[b].append(f'"{a}"[{len(self.ports[a])}] # {rate}')

    def add_hosts(self, switch, count):
        for index in range(count):
            self.join(switch, f"host-{switch}-{index}")

    def save(self, path):
        with path.open("w") as out:
            for name, ports in reversed(self.ports.items()):
                kind = "Ca" if name.startswith("host") else "Switch"
                print(kind, len(ports), f'"{name}" # "{self.descriptions.get(name, "")}"', file=out)
                print(*(f"[{i}] {peer}\n" for i, peer in enumerate(ports, 1)), sep="", file=out)
        return path


def directors(are_named):
    """214 switches. Edges straddle line boards, and the last has no hosts. Of each director's line
    boards, the last four have no edges, and one of those has hosts."""
    cabling = Cabling()
    for chassis in range(3):
        lines = [f"line{chassis}-{index}" for index in range(28)]
        spines = [f"spine{chassis}-{index}" for index in range(18)]
        for line in lines:
            for spine in spines:
                cabling.join(line, spine)
        for edge in range(76):
            for uplink in range(6):
                cabling.join(f"edge{edge}", lines[(6 * edge + uplink) // 19])
        cabling.add_hosts(lines[-1], 12)
        for board in (lines + spines) * are_named:
            slot = f"{board[0].upper()}{int(board.split('-')[1]) + 1:02}"
            cabling.descriptions[board] = f"MF0;core{chassis}:SX6536/{slot}/U1"
    for edge in range(75):
        cabling.add_hosts(f"edge{edge}", 18)
    return cabling


class Drawings(SandboxTest):
    def save(self, cabling):
        return cabling.save(self.runtime / "drawn.topo")

    def texts(self, file):
        svg = ElementTree.fromstring(self.verbfab("topo", "draw", file).check().stdout)
        return ["".join(text.itertext()) for text in svg.iter(SVG + "text")]

    def levels(self, source):
        boxes = self.query("topo", "draw", source)["boxes"]
        return collections.Counter(
            (re.match("[a-z]+", box["label"])[0], box["level"]) for box in boxes if box["switches"]
        )

    def test_a_ring_is_drawn_in_the_order_of_its_cables(self):
        order = (0, 4, 2, 6, 1, 5, 3)
        rows = [f"{a} {b} 100Gbps 1us" for a, b in zip(order, order[1:] + order[:1], strict=True)]
        file = self.runtime / "ring"
        file.write_text("\n".join(["7 7 7", "0 1 2 3 4 5 6", *rows]))
        drawn = self.query("topo", "draw", file)
        spots = [complex(box["x"], box["y"]) for box in drawn["boxes"]]
        lengths = [abs(spots[line["from"]] - spots[line["to"]]) for line in drawn["lines"]]
        self.assertEqual(len(lengths), 7)
        self.assertLess(max(lengths), 1.1 * min(lengths))

    def test_long_names_are_shown_whole_wherever_they_differ(self):
        cabling = Cabling()
        names = [
            f"hall-{a}-of-the-centre-rack-{b}-infiniband-leaf-{c}"
            for a, b, c in ("111", "211", "121", "112")
        ]
        for index, name in enumerate(names):
            cabling.join(f"leaf{index}", "spine")
            cabling.add_hosts(f"leaf{index}", 5)
            cabling.descriptions[f"leaf{index}"] = f"MF0;{name}:QM9700/U1"
        file = self.save(cabling)
        dot = self.verbfab("topo", "draw", file, "--format", "dot").check().stdout
        self.assertLessEqual(set(names), set(self.texts(file)))
        self.assertCountEqual(re.findall("label=<(hall[^<]*)", dot), names)

    def test_directors_without_names_have_three_levels(self):
        levels = self.levels(self.save(directors(are_named=False)))
        self.assertEqual(levels, {("edge", 1): 76, ("line", 2): 84, ("spine", 3): 54})

    def test_named_directors_are_frames_with_their_boards(self):
        file = self.save(directors(are_named=True))
        boxes = self.query("topo", "draw", file)["boxes"]
        rows = collections.Counter((box["chassis"], box["level"]) for box in boxes)
        boards = {(f"core{i}", level): n for i in range(3) for level, n in ((2, 28), (3, 18))}
        self.assertEqual(rows, {(None, 1): 76, **boards})
        texts = self.texts(file)
        self.assertEqual((texts.count("core1"), texts.count("L28")), (1, 3))
        self.up("--topology", file)
        self.assertEqual(self.query("topo", "draw")["boxes"], boxes)

    def test_a_leaf_without_hosts_and_a_spine_with_some_keep_their_rows(self):
        cabling = Cabling()
        for leaf in range(5):
            cabling.add_hosts(f"leaf{leaf}", 8 if leaf else 0)
            for spine in range(3):
                cabling.join(f"leaf{leaf}", f"spine{spine}")
        cabling.add_hosts("spine0", 6)
        self.assertEqual(self.levels(self.save(cabling)), {("leaf", 1): 5, ("spine", 2): 3})

    def test_one_pod_keeps_its_cores_on_top(self):
        self.assertEqual({level for _, level in self.levels("fat-tree:4,3,1")}, {1, 2, 3})

    def test_an_aggregation_node_is_no_host_and_a_slow_link_gets_a_note(self):
        cabling = Cabling()
        for leaf, rate in enumerate(("4xHDR", "4xHDR", "1xSDR")):
            cabling.join(f"leaf{leaf}", "spine", rate)
            cabling.add_hosts(f"leaf{leaf}", 2)
        cabling.join("spine", "host-sharp")
        cabling.descriptions["host-sharp"] = "Mellanox Technologies Aggregation Node"
        file = self.save(cabling)
        drawing = self.query("topo", "draw", file)
        self.assertEqual(sum(box["hosts"] for box in drawing["boxes"]), 6)
        self.assertEqual(sum(line["slow"] for line in drawing["lines"]), 1)
        self.assertIn(
            "leaf2:1 to spine:3: 1xSDR, slower than its neighbours' 4xHDR", self.texts(file)
        )


if __name__ == "__main__":
    support.main()
