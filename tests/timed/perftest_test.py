"""Stock perftest reports what `simulate` and the adapter's model say, on rxe and mlx5."""

import json
import unittest

import support
from support.network import free_port
from support.perftest import parse_report, run_perftest

ADAPTERS = ("rxe", "mlx5")
MESSAGE = 65536
# These are the defaults of docs/reference/network.md, in microseconds.
ADAPTER_US, DMA_US, CABLE_US, SWITCH_US = 0.82, 0.5, 0.025, 0.1


class Hosts(support.Fabric):
    def __init__(self, network, adapter):
        super().__init__("--timed", "--adapter", adapter, *network)
        # mlx5 lists RoCE v1 too, so its GID for IPv4 comes later.
        self.gid_index = None if "ib" in network else {"rxe": 1, "mlx5": 3}[adapter]


def simulate(network, traffic):
    result = support.verbfab("simulate", *network, "--traffic", traffic, "--json")
    return json.loads(result.check().stdout)


def gbps(row):
    return row.mib_per_s * 2**20 * 8 / 1e9


class PerftestCase(unittest.TestCase):
    def setUp(self):
        support.require("ib_write_bw", "ib_send_bw", "ib_read_bw")
        support.require("ib_send_lat", "ib_read_lat", "ib_write_lat")

    def assert_near(self, value, wanted, share):
        self.assertAlmostEqual(value, wanted, delta=wanted * share)

    def measure(self, network, adapter, *command, nodes=("host-0", "host-1")):
        with Hosts(network, adapter) as fabric:
            return run_perftest(fabric, *command, nodes=nodes)[0]


class Bandwidth(PerftestCase):
    def check(self, program, adapter, layer, speed, published, mtu=4096):
        network = ["--topology", "leaf-spine:1,1,2", "--link-layer", layer]
        network += ["--link-speed", speed, "--mtu", mtu]
        with self.subTest(program=program, adapter=adapter, speed=speed):
            measured = gbps(self.measure(network, adapter, program, "-n", 300))
            (flow,) = simulate(network, f"incast size={300 * MESSAGE}")["flows"]
            self.assert_near(measured, flow["gbps"], 0.02)
            self.assert_near(measured, published, 0.02)

    def test_writes_on_ethernet(self):
        self.check("ib_write_bw", "rxe", "roce", "25Gbit", 23.14, mtu=1024)
        self.check("ib_write_bw", "mlx5", "roce", "100Gbit", 98.03)
        self.check("ib_write_bw", "rxe", "roce", "400Gbit", 392)

    def test_writes_on_infiniband(self):
        self.check("ib_write_bw", "rxe", "ib", "EDR", 96.6)
        self.check("ib_write_bw", "mlx5", "ib", "NDR", 390)

    def test_sends_and_reads(self):
        self.check("ib_send_bw", "mlx5", "roce", "100Gbit", 98.03)
        self.check("ib_read_bw", "rxe", "roce", "100Gbit", 98.03)

    def test_a_queue_before_a_slow_link_may_outlast_the_time_out(self):
        settings = support.scratch_dir() / "network"
        settings.write_text("link host-0 speed=10Mbit\n")
        network = ["--topology", "leaf-spine:1,1,2", "--link-layer", "roce", "--network", settings]
        row = self.measure(network, "rxe", "ib_write_bw", "-n", 5, "-s", 1_000_000)
        self.assert_near(gbps(row), 0.0098, 0.02)


class Latency(PerftestCase):
    def check(self, adapter, program, far_host, switches, cable_us):
        network = ["--topology", "leaf-spine:2,1,2", "--link-layer", "ib", "--link-speed", "EDR"]
        network += ["--link-delay", f"{cable_us}us"]
        way_us = ADAPTER_US + (switches + 1) * cable_us + switches * SWITCH_US
        is_read = program == "ib_read_lat"
        wanted_us = 2 * way_us + DMA_US if is_read else way_us
        command = [program, "-n", 50, *([] if is_read else ["--inline_size", 32])]
        with self.subTest(program=program, adapter=adapter, switches=switches, cable_us=cable_us):
            row = self.measure(network, adapter, *command, nodes=("host-0", far_host))
            self.assert_near(row.median_latency_us, wanted_us, 0.03)

    def test_behind_one_switch(self):
        for adapter in ADAPTERS:
            self.check(adapter, "ib_send_lat", "host-1", 1, CABLE_US)
            self.check(adapter, "ib_read_lat", "host-1", 1, CABLE_US)
            self.check(adapter, "ib_write_lat", "host-1", 1, CABLE_US)

    def test_switches_and_cables_add_their_times(self):
        self.check("mlx5", "ib_send_lat", "host-2", 3, CABLE_US)
        self.check("rxe", "ib_read_lat", "host-2", 3, 1)
        self.check("rxe", "ib_write_lat", "host-2", 3, CABLE_US)
        self.check("mlx5", "ib_write_lat", "host-2", 3, 1)


class Incast(PerftestCase):
    """One shell starts all eight, so that they begin at the same simulated time."""

    SCRIPT = """
        run() { node=$1; shift; "$0" run --node $node -- ib_write_bw -F -n 128 -x $GID -p "$@"; }
        for port; do run host-0 $port > /dev/null & done
        sleep 0.1
        for port; do i=$((i + 1)); run host-$i $port 127.0.0.1 > "$FOLDER/$port" & done
        wait
    """

    def check(self, control, adapter, counter, simulated_counter):
        network = ["--topology", "leaf-spine:1,1,9", "--link-speed", "100Gbit", "--cc", control]
        simulated = simulate(network, f"incast size={128 * MESSAGE}")
        ports, folder = [free_port() for _ in range(8)], support.scratch_dir()
        with Hosts(network, adapter) as fabric:
            settings = {"GID": str(fabric.gid_index), "FOLDER": str(folder)}
            fabric.run("sh", "-c", self.SCRIPT, support.product(), *ports, env=settings).check()
            nodes = {node["name"]: node for node in fabric.query("top", "--count", "1")["nodes"]}
        reports = [parse_report(support.run("cat", folder / str(port)))[0] for port in ports]
        shares = zip(
            sorted(map(gbps, reports)),
            sorted(flow["gbps"] for flow in simulated["flows"]),
            strict=True,
        )
        for measured, wanted in shares:
            self.assert_near(measured, wanted, 0.05 if control == "dcqcn" else 0.01)
        self.assertGreater(simulated[simulated_counter], 0)
        self.assert_near(nodes["leaf-0"][counter], simulated[simulated_counter], 0.1)
        # Beside an ACK for each message, a sender gets only CNPs, one for nearly each mark.
        cnps = sum(nodes[f"host-{i}"]["received_packets"] - 128 for i in range(1, 9))
        self.assert_near(cnps, simulated["marks"], 0.1)

    def test_pauses_share_the_link(self):
        self.check("none", "rxe", "pauses_sent", "pauses")

    def test_dcqcn_shares_the_link(self):
        self.check("dcqcn", "mlx5", "ecn_marks", "marks")


if __name__ == "__main__":
    support.main()
