"""`verbfab route --without` and `--each-failure` say what failures would do."""

import json
import re
import unittest

import support
from support.fabric import verbfab
from support.runner import require, require_shared
from support.workspace import scratch_dir

BAD_ROUTES = 3
CHASSIS_GUID = 0xABC000


def route(*arguments, status=0):
    result = verbfab("route", *arguments, "--json")
    if result.returncode != status:
        raise AssertionError(f"expected status {status}:\n{result}")
    return json.loads(result.stdout)


def cluster(describe=lambda chassis, board: f"MF0;{chassis}:CS7500/{board}/U1"):
    """Four edge switches under two chassis, in which each switch has an aggregation node."""
    nodes, peers = {}, {}

    def cable(a, b):
        peers.setdefault(a, [])
        peers.setdefault(b, [])
        peers[a].append((b, len(peers[b]) + 1))
        peers[b].append((a, len(peers[a])))

    for number, chassis in enumerate(("core", "core2")):
        for board in ("L01", "L02", "S01", "S02"):
            nodes[chassis + board] = ("Switch", describe(chassis, board), CHASSIS_GUID + number)
        for line in ("L01", "L02"):
            for spine in ("S01", "S02"):
                cable(chassis + line, chassis + spine)
    for edge in range(4):
        nodes[f"edge{edge}"] = ("Switch", f"MF0;edge{edge}:SB7800/U1", 0)
        for chassis in ("core", "core2"):
            cable(f"edge{edge}", f"{chassis}L0{1 + edge // 2}")
        for host in (f"n{edge}{i}" for i in range(2 + edge)):
            nodes[host] = ("Ca", f"{host} HCA-1", 0)
            cable(f"edge{edge}", host)
    for name in [name for name, node in nodes.items() if node[0] == "Switch"]:
        nodes[f"an-{name}"] = ("Ca", "Mellanox Technologies Aggregation Node", 0)
        cable(name, f"an-{name}")
    nodes["gateway"] = ("Ca", "MF0;edge0:SX6036G/GW", 0)
    cable("edge0", "gateway")
    path = scratch_dir() / "cluster.topo"
    with path.open("w") as file:
        for name, (kind, description, guid) in nodes.items():
            print(f"sysimgguid={guid:#x}\n" * bool(guid), end="", file=file)
            print(f'{kind} {len(peers[name])} "{name}" # "{description}"', file=file)
            for port, (peer, far) in enumerate(peers[name], 1):
                print(f'[{port}] "{peer}"[{far}]', file=file)
            print(file=file)
    return path


def read_tables(text, before_guid):
    return {
        int(table.split()[0], 16): {
            int(lid, 16): int(port) for lid, port in re.findall(r"^0x(\w+)[ :]+(\d+)", table, re.M)
        }
        for table in text.split(before_guid)[1:]
    }


def names(ports):
    return sorted(port["node"] for port in ports)


def taken_out(topology, *texts):
    words = [word for text in texts for word in ("--without", text)]
    report = json.loads(verbfab("route", topology, *words, "--json").stdout)
    return sorted(f"{port['node']}:{port['port']}".removesuffix(":0") for port in report["without"])


class Without(unittest.TestCase):
    def test_the_nodes_inside_a_switch_go_with_it(self):
        report = route(cluster(), "--without", "core/S01")
        self.assertEqual((report["hosts"], report["cut_off"]), (14, []))
        report = route(cluster(), "--without", "edge0", status=BAD_ROUTES)
        self.assertEqual(names(report["cut_off"]), ["n00", "n01"])

    def test_a_real_spine_loses_only_real_hosts(self):
        path = require_shared("topologies/dgx-ndr-2025.topo")
        failures = route(path, "--each-failure")["failures"]
        self.assertFalse([port for f in failures for port in f["lost"] if "/AN" in port["node"]])
        spine = next(f for f in failures if f["kind"] == "switch" and not f["hosts_lost"])
        self.assertEqual(route(path, "--without", spine["name"])["cut_off"], [])

    def test_ways_to_name_many(self):
        path = cluster()
        core = ["core/L01", "core/L02", "core/S01", "core/S02"]
        for text, expected in [
            ("core", core),
            (hex(CHASSIS_GUID), core),
            ("chassis:core/S02", core),
            ("core/L0[1-2], core/S0[1,2],core/S01", core),
            ("core*/S01", ["core/S01", "core2/S01"]),
            ("MF0;core:*/[!S]0?/U1", core[:2]),
            ("CORE", core),
            ("Core*/s01", ["core/S01", "core2/S01"]),
            ("edge?:1", [f"edge{i}:1" for i in range(4)]),
            ("edge1:[1-2],n30", ["edge1:1", "edge1:2", "n30"]),
        ]:
            with self.subTest(text):
                found = [name for name in taken_out(path, text) if not name.endswith("/AN")]
                self.assertEqual(found, expected)

    def test_what_follows_a_domain_still_counts(self):
        for text, expected in {
            "host-1.ib:2": [("host-1/HCA-2", 1)],
            "host-1.ib/HCA-2": [("host-1/HCA-2", 0)],
            "leaf-0-0.ib,spine-0.ib": [("leaf-0-0", 0), ("spine-0", 0)],
        }.items():
            result = verbfab("route", "rails:4,2", "--without", text, "--json")
            taken = json.loads(result.stdout)["without"]
            self.assertEqual([(one["node"], one["port"]) for one in taken], expected)

    def test_what_fits_nothing_is_refused(self):
        for text, message in [
            ("rack*", "nothing fits the pattern"),
            ("spine-0,spin-1", 'no node "spin-1"'),
            ("spine-[0-9]", 'no node "spine-2"'),
            ("spine-[1-0]", "rising range"),
            ("spine-[0-99999999]", "narrower"),
            (",", "no node"),
        ]:
            with self.subTest(text):
                result = verbfab("route", "fat-tree:4,2", "--without", text)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(message, result.stderr)

    def test_before_and_after(self):
        whole, report = route("fat-tree:8,2"), route("fat-tree:8,2", "--without", "spine-[0-1]")
        self.assertEqual(report["before"], {key: whole[key] for key in report["before"]})
        self.assertEqual(report["full_reroute"]["load"]["links"], 32)
        text = verbfab("route", "fat-tree:8,2", "--without", "spine-[0-1]").stdout
        self.assertRegex(text, r"Routes on the busiest link +28 +56 +\+100.0%")

    def test_repairs_spread_the_load(self):
        # Each of these takes a sixth of some switches' ways up, so a fifth more is the least.
        for name in ("spine-3-2", "spine-11-1", "core-2-3", "spine-4-1:9", "leaf-3-3:8"):
            with self.subTest(name):
                report = route("fat-tree:12,3", "--without", name)
                self.assertLess(report["load"]["most"], 1.35 * report["before"]["load"]["most"])

    def test_half_a_trunk_does_not_take_all_its_load(self):
        path, leaves, spines = scratch_dir() / "trunks.topo", range(6), range(4)
        lines = []
        for leaf in leaves:
            lines += [f'Switch 16 "leaf{leaf}"']
            lines += [f'[{1 + i}] "spine{i // 2}"[{1 + 2 * leaf + i % 2}]' for i in range(8)]
            lines += [f'[{9 + i}] "n{leaf}{i}"[1]' for i in range(8)] + [""]
            lines += [f'Ca 1 "n{leaf}{i}"\n[1] "leaf{leaf}"[{9 + i}]\n' for i in range(8)]
        for spine in spines:
            lines += [f'Switch 12 "spine{spine}"']
            lines += [f'[{1 + i}] "leaf{i // 2}"[{1 + 2 * spine + i % 2}]' for i in range(12)]
            lines += [""]
        path.write_text("\n".join(lines))
        report = route(path, "--without", "leaf2:3")
        self.assertLess(report["load"]["most"], 1.5 * report["before"]["load"]["most"])

    def test_the_manager_does_the_same(self):
        require("dump_fts")
        for topology, name in [("fat-tree:6,3", "spine-2-1:5"), (cluster(), "core/S01")]:
            folder = scratch_dir() / "dump"
            route(topology, "--without", name, "--dump", folder)
            planned = read_tables((folder / "opensm.fdbs").read_text(), "Switch ")
            with self.subTest(name), support.Fabric("--topology", topology) as fabric:
                fabric.query("link", "down", name)
                written = read_tables(fabric.run("dump_fts", "-n").check().stdout, " guid ")
                self.assertGreaterEqual(len(written), len(planned) - 1)
                for guid, table in written.items():
                    self.assertEqual({lid: table[lid] for lid in planned[guid]}, planned[guid])


class EachFailure(unittest.TestCase):
    def assert_agrees(self, topology, *options, step=1):
        failures = json.loads(
            verbfab("route", topology, *options, "--each-failure", "--json").stdout
        )["failures"]
        figures = [(failure["hosts_lost"], failure["most"]) for failure in failures]
        self.assertEqual(figures, sorted(figures, reverse=True))
        for failure in failures[::step]:
            with self.subTest(topology=topology, name=failure["name"]):
                result = verbfab(
                    "route", topology, *options, "--without", failure["name"], "--json"
                )
                report = json.loads(result.stdout)
                self.assertEqual(failure["lost"], [p for p in report["cut_off"] if p["port"]])
                self.assertEqual(failure["most"], report["load"]["most"])
        return failures

    def test_agrees_with_without(self):
        kinds = [failure["kind"] for failure in self.assert_agrees(cluster())]
        self.assertEqual([kinds.count(k) for k in ("chassis", "switch", "cable")], [2, 12, 16])
        self.assert_agrees("fat-tree:6,3", step=13)
        self.assert_agrees("torus:3,4", "--engine", "minhop", step=5)
        self.assert_agrees("ring:1")

    def test_a_chassis_is_known_by_its_guid_alone(self):
        failures = self.assert_agrees(
            cluster(lambda chassis, board: f"{board} of {chassis}"), step=7
        )
        self.assertEqual(sum(f["name"].startswith("chassis:") for f in failures), 2)

    def test_the_next_failure_of_a_degraded_fabric(self):
        failures = route(cluster(), "--without", "core", "--each-failure")["failures"]
        self.assertEqual(next(f["hosts_lost"] for f in failures if f["name"] == "core2"), 9)
        self.assertFalse([failure for failure in failures if failure["name"].startswith("core/")])
        uplink = next(f for f in failures if f.get("peer", {}).get("node") == "edge1")
        self.assertEqual(names(uplink["lost"]), ["n10", "n11", "n12"])

    def test_a_job_ranks_by_its_own_flows(self):
        job = ("fat-tree:8,2", "--traffic", "all-to-all:host-[4-9]")
        failures = route(*job, "--each-failure")["failures"]
        worst = [(failure["name"], failure["lost_flows"]) for failure in failures[:2]]
        self.assertEqual(worst, [("leaf-1", 28), ("leaf-2", 18)])
        alone = route(*job, "--without", failures[2]["name"])["traffic"]
        self.assertEqual((0, failures[2]["most_flows"]), (alone["lost_flows"], alone["most_flows"]))
        self.assertRegex(verbfab("route", *job, "--each-failure").stdout, r"\n +28 .* leaf-1\n")

    def test_text(self):
        text = verbfab("route", "fat-tree:8,2", "--each-failure").stdout
        self.assertLessEqual(max(map(len, text.splitlines())), 80)
        self.assertIn("Single failures: 44, of which 8 lose hosts", text)
        self.assertRegex(text, r"\n +4 +24 +-14.3% +switch +\+7  leaf-0\n")
        self.assertIn("Host cables: 32,", text)


if __name__ == "__main__":
    support.main()
