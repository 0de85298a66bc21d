"""Hosts with several rails, nodes that differ, and rules and commands for one rail."""

import re
import secrets
import unittest

import support
from support.middleware import MIB, run_ucx_perftest
from support.rdma_cm import has_listener, rping, run_rping_pair
from support.subnet import Subnet
from support.workspace import scratch_dir

DEVICES = "/sys/class/infiniband"
ITERATIONS = 10
DESCRIPTIONS = {
    "one": ["one mlx5_10", "one mlx5_2"],
    "two": ["two HCA-2", "two HCA-1", "two HCA-3"],
    "three.lab": ["three.lab ibp12s0", "three.lab hfi1_0"],
    None: ["MT4129 ConnectX7   Mellanox Technologies"] * 2
    + ["QLogic Infiniband HCA", "localhost HCA-1", "localhost HCA-2", "localhost HCA-1"],
}


def read(fabric, node, pattern):
    """The lines of all the files of the node's devices that fit the pattern."""
    result = fabric.run("sh", "-c", f"cat {DEVICES}/*/{pattern}", node=node)
    return result.check().stdout.splitlines()


def addresses(fabric, node):
    shown = fabric.run("ip", "-o", "-4", "address", node=node).check().stdout
    return re.findall(r"vfab\d+\s+inet ([\d.]+)", shown)


def run_on(fabric, node, *options, command=("true",)):
    """Unlike Fabric.run, this does not repeat the fabric's options."""
    return support.verbfab("run", "--fabric", fabric.name, "--node", node, *options, "--", *command)


class Rails(unittest.TestCase):
    def assert_ucx_spreads(self, fabric, hosts, rails):
        """As on hardware, UCX takes two lanes unless it is told, and has two on each NDR port."""
        support.require("ucx_perftest")
        env = {"UCX_TLS": "rc_verbs,ud_verbs", "UCX_MAX_RNDV_RAILS": str(rails)}
        env["UCX_IB_NUM_PATHS"] = "1"
        server, client = (fabric.command(node=host) for host in hosts)
        arguments = ["-t", "tag_bw", "-s", 4 * MIB, "-n", ITERATIONS, "-w", 1]
        run_ucx_perftest((server, client), *arguments, env=env)
        words = read(fabric, hosts[0], "ports/1/counters/port_rcv_data")
        self.assertEqual(len(words), rails)
        for count in words:
            self.assertGreater(4 * int(count), 4 * MIB * ITERATIONS / rails / 2, words)

    def assert_rdma_cm_uses_each_rail(self, fabric, nodes, rails):
        support.require("rping", "ip")
        found = addresses(fabric, nodes[0])
        self.assertEqual(len(found), rails)
        counter = "ports/*/counters/port_rcv_data"
        for rail, address in enumerate(found):
            before = [read(fabric, node, counter) for node in nodes]
            rping(fabric, "-S", 20000, nodes=nodes, address=address)
            for node, old in zip(nodes, before, strict=True):
                pairs = zip(old, read(fabric, node, counter), strict=True)
                busy = [i for i, (a, b) in enumerate(pairs) if int(b) - int(a) > 10000]
                self.assertEqual(busy, [rail])

    def test_ucx_spreads_over_a_real_cluster(self):
        with Subnet(support.require_shared("topologies/dgx-ndr-2025.topo")) as fabric:
            self.assert_ucx_spreads(fabric, ("a08-p1-dgx-04-c17", "b05-p1-dgx-05-c01"), 4)

    def test_the_shape_carries_ucx_and_rdma_cm_on_each_rail(self):
        with Subnet("rails:3,2") as fabric:
            self.assert_ucx_spreads(fabric, ("host-1", "host-2"), 2)
            self.assert_rdma_cm_uses_each_rail(fabric, ("host-1", "host-2"), 2)

    def test_devices_and_ports_are_rails_on_any_subnet(self):
        for options, nodes in (
            (("--link-layer", "ib", "--ports", "2"), ("a", "b")),
            (("--link-layer", "opa", "--devices", "2"), ("a", "b")),
            (("--topology", "ring:3", "--devices", "2"), ("host-1", "host-2")),
        ):
            with self.subTest(options), support.Fabric(*options) as fabric:
                self.assert_rdma_cm_uses_each_rail(fabric, nodes, 2)

    def test_route_can_do_without_a_host_or_a_rail(self):
        def routed(*names):
            words = [word for name in names for word in ("--without", name)]
            return re.sub(r"[\d.]+ ms", "", support.verbfab("route", "rails:4,2", *words).stdout)

        self.assertEqual(routed("host-1/rxe1"), routed("host-1 HCA-2"))
        self.assertEqual(routed("host-1:2"), routed("host-1/HCA-2:1"))
        self.assertEqual(routed("host-1"), routed("host-1 HCA-1", "host-1 HCA-2"))
        self.assertEqual(len({routed(), routed("host-1"), routed("host-1/rxe1")}), 3)

    def test_each_rail_has_a_wire(self):
        support.require("rping")
        network = f"127.{secrets.randbelow(100) + 10}"
        listed = f"{network}.0.3,{network}.1.3"
        with (
            support.Fabric("--wire", f"{network}.0.2", "--devices", "2") as server,
            support.Fabric("--wire", listed, "--ports", "2") as client,
        ):
            for rail in (1, 0):
                command = ("rping", "-a", f"{network}.{rail}.2")
                sides = server.command(*command), client.command(*command)
                run_rping_pair(*sides, lambda: has_listener(server, None), 3)
                for fabric in (server, client):
                    counts = read(fabric, None, "ports/*/counters/port_rcv_data")
                    self.assertEqual([count != "0" for count in counts], [rail == 0, True])

    def test_descriptions_make_hosts(self):
        adapters = [text for texts in DESCRIPTIONS.values() for text in texts]
        path = scratch_dir() / "hosts.topo"
        path.write_text(
            'Switch 36 "leaf"\n'
            + "".join(f'[{i + 1}] "H{i}"[1]\n' for i in range(len(adapters)))
            + "".join(
                f'\nCa 1 "H{i}" # "{text}"\n[1] "leaf"[{i + 1}]\n'
                for i, text in enumerate(adapters)
            )
        )
        with Subnet(path) as fabric:
            self.assertEqual(len(fabric.hosts), 3 + len(DESCRIPTIONS[None]))
            for name in ("one", "H0", "one mlx5_10", "one/rxe1", "one/mlx5_2", "one:2"):
                self.assertEqual(read(fabric, name, "node_desc"), ["one mlx5_2", "one mlx5_10"])
            self.assertIn("is rxe1 of the host one", fabric.run("true", node="H0").stderr)
            self.assertEqual(fabric.run("true", node="H1").check().stderr, "")
            self.assertEqual(read(fabric, "two", "node_desc"), sorted(DESCRIPTIONS["two"]))
            self.assertEqual(len(read(fabric, "three.lab", "node_desc")), 2)
            self.assertIn("fits several", fabric.run("true", node="localhost").stderr)
            for name, cables in (("two", 3), ("two HCA-2", 1), ("two/HCA-3", 1), ("two:3", 1)):
                self.assertEqual(len(fabric.query("link", "up", name)["links"]), cables)


class OneRail(unittest.TestCase):
    options = ("--devices", "2")

    def test_a_rule_touches_only_its_rail(self):
        support.require("rping", "ip")
        rules = ["node=a/rxe1", "to=a:2", "from=a/rxe1:1", "node=a port=2", "node=a:rxe1"]
        with support.Fabric(*self.options) as fabric:
            first, second = addresses(fabric, "a")
            for rule in rules:
                fabric.query("fault", "add", f"delay time=1us opcode=write,read,ack {rule}")
            for address, fires in ((first, False), (second, True)):
                rping(fabric, address=address)
                fired = [rule["fired"] > 0 for rule in fabric.query("fault", "list")["rules"]]
                self.assertEqual(fired, [fires] * len(rules))

    def test_commands_take_a_device(self):
        with support.Fabric(*self.options) as fabric:
            fabric.run("true", node="a/rxe1:1").check()
            fabric.query("counter", "set", "a/rxe1", "symbol_error", "7")
            self.assertEqual(read(fabric, "a", "ports/1/counters/symbol_error"), ["0", "7"])
            listed = fabric.query("gid", "list", "--node", "a:2")["gids"]
            self.assertEqual({entry["device"] for entry in listed}, {"rxe1"})
            fabric.query("link", "down", "a/rxe1")
            self.assertEqual(read(fabric, "a", "ports/1/state"), ["4: ACTIVE", "1: DOWN"])
            fabric.query("fault", "add", "dead node=a/rxe0")
            self.assertEqual(read(fabric, "a", "ports/1/state"), ["1: DOWN", "1: DOWN"])
            for rule in ("drop node=a/rxe2", "drop to=a:3"):
                result = support.verbfab("fault", "add", "--fabric", fabric.name, rule)
                self.assertIn("has no port", result.stderr)


class OneRailOnInfiniBand(OneRail):
    options = ("--devices", "2", "--link-layer", "ib")


class NodesDiffer(unittest.TestCase):
    def test_a_node_keeps_its_own_mtu_and_limits(self):
        support.require("ibv_devinfo", "rping")
        for options, nodes in (
            ((), ("a", "b")),
            (("--link-layer", "ib"), ("a", "b")),
            (("--link-layer", "opa"), ("a", "b")),
            (("--topology", "rails:3,2"), ("host-1", "host-2")),
        ):
            with self.subTest(options), support.Fabric(*options) as fabric:
                run_on(fabric, nodes[1], "--mtu", "1024", "--limit", "max_qp=64").check()
                usual, small = (fabric.run("ibv_devinfo", "-v", node=n).stdout for n in nodes)
                self.assertRegex(usual, r"(?s)max_qp:\s+65536\n.*active_mtu:\s+4096")
                self.assertRegex(small, r"(?s)max_qp:\s+64\n.*active_mtu:\s+1024")
                self.assertIn("has the mtu 1024", run_on(fabric, nodes[1], "--mtu", "512").stderr)
                for pair in (nodes, nodes[::-1]):
                    rping(fabric, "-S", 20000, nodes=pair, address=addresses(fabric, pair[0])[0])

    def test_a_node_has_its_own_devices_and_gids(self):
        with support.Fabric() as fabric:
            run_on(fabric, "b", "--gids", "pairs", "--devices", "2").check()
            fabric.run("true", node="a").check()
            counts = [len(fabric.query("gid", "list", "--node", n)["gids"]) for n in "ab"]
            self.assertEqual(counts, [2, 8])


if __name__ == "__main__":
    support.main()
