"""iproute2's rdma, and libibverbs' discovery, work through NETLINK_RDMA."""

import json
import sys
import unittest

import support

REGIONS = 5000

# Asks for a dump, and prints how many datagrams poll announced before the last.
POLLER = """
import select, socket, struct
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW | socket.SOCK_NONBLOCK, 20) as s:
    assert not select.select([s], [], [], 0)[0]
    s.send(struct.pack("IHHIIHHI", 24, 5 << 10 | 13, 0x301, 7, 0, 8, 1, 0))
    assert select.select([s], [], [], 0)[0]
    count = 0
    while select.select([s], [], []):
        data, sender = s.recvfrom(4096)
        length, kind, _, sequence, port = struct.unpack_from("IHHII", data)
        assert (length, sequence, port, sender) == (len(data), 7, s.getsockname()[0], (0, 0))
        if kind == 3:
            break
        count += 1
    print(count)
"""

# Prints RDMA_NLDEV_ATTR_DEV_PROTOCOL of the first device, which older versions of rdma leave out.
PROTOCOL = """
import os, socket, struct
with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 20) as s:
    s.send(struct.pack("IHHII", 16, 5 << 10 | 1, 0x301, 7, 0))
    data = os.read(s.fileno(), 4096)[16:]
    while data:
        length, kind = struct.unpack_from("HH", data)
        if kind == 67:
            print(data[4 : length - 1].decode())
        data = data[(length + 3) & ~3 :]
"""


class Protocols(unittest.TestCase):
    def test_each_kind_of_device_has_the_kernels_word(self):
        for word in "roce", "ib", "opa", "usnic":
            with self.subTest(word):
                options = ["--adapter" if word == "usnic" else "--link-layer", word]
                result = support.run_private(sys.executable, "-c", PROTOCOL, options=options)
                self.assertEqual(result.check().stdout, word + "\n")


class RdmaTool(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.require("rdma")
        cls.fabric = cls.enterClassContext(support.Fabric())
        holder = cls.fabric.start(support.program("hold_resources"), REGIONS, 0, 8)
        cls.enterClassContext(holder).wait_for_output("done")
        cls.first, cls.second, cls.cqe, cls.index = map(int, holder.output().split()[:4])

    def show(self, words, node=None):
        result = self.fabric.run("rdma", "-j", "-d", *words.split(), node=node).check()
        self.assertEqual(result.stderr, "")
        found = json.loads(result.stdout)
        # Some versions wrap the resources of each link in a list of their own.
        return [x for part in found for x in (part if isinstance(part, list) else [part])]

    def expect(self, words, **wanted):
        (found,) = self.show(words)
        self.assertEqual({name: found.get(name) for name in wanted}, wanted)

    def test_device_is_the_one_in_sysfs_and_libibverbs(self):
        guid = self.fabric.run("cat", "/sys/class/infiniband/rxe0/node_guid").stdout.strip()
        self.expect("dev", ifname="rxe0", ifindex=self.index, node_type="ca", node_guid=guid)

    def test_link_is_active(self):
        for words in "link", "link show rxe0/1":
            self.expect(words, state="ACTIVE", physical_state="LINK_UP", netdev="vfab0")

    def test_system(self):
        self.assertIn("netns shared copy-on-fork on", self.fabric.run("rdma", "system").stdout)

    def test_statistics_are_live(self):
        self.expect("statistic show", sent_pkts=2, rcvd_pkts=2, send_rnr_err=0)

    def test_summary(self):
        self.expect("res", pd=1, cq=1, qp=2, cm_id=0, mr=REGIONS, ctx=1, srq=1)

    def test_queue_pairs_can_be_filtered(self):
        self.assertEqual([qp["lqpn"] for qp in self.show("res show qp")], [self.first, self.second])
        for words in f"lqpn {self.first}", f"rqpn {self.second}":
            self.expect(f"res show qp link rxe0/1 {words}", lqpn=self.first, type="RC", state="RTS")
        self.assertEqual(self.show("res show qp type UD"), [])

    def test_each_kind_names_its_owner(self):
        self.expect("res show cq", cqe=self.cqe, users=4, comm="hold_resources")
        self.expect("res show pd", users=REGIONS + 3, comm="hold_resources")
        self.expect("res show ctx", comm="hold_resources")
        # iproute2 6.1 garbles the command's name for an SRQ.
        owner = self.show("res show pd")[0]["pid"]
        self.expect("res show srq", lqpn=[f"{self.first}-{self.second}"], pid=owner)
        self.expect("res show mr mrlen 8192", comm="hold_resources")

    def test_a_long_dump_is_complete(self):
        self.assertEqual(len({mr["mrn"] for mr in self.show("res show mr")}), REGIONS)

    def test_the_socket_can_be_polled(self):
        self.assertGreater(int(self.fabric.run(sys.executable, "-c", POLLER).check().stdout), 1)

    def test_another_node_has_its_own_resources(self):
        self.assertEqual(self.show("res show qp", node="other"), [])

    def test_connections_and_listeners_are_listed(self):
        support.require("rping")
        address = self.fabric.run("ibv_devinfo", "-v", node="server").check().stdout
        address = address.split("::ffff:")[1].split(",")[0]

        def states(node):
            return sorted(found["state"] for found in self.show("res show cm_id", node))

        with self.fabric.start("rping", "-s", "-p", 7174, node="server") as server:
            server.wait_for(lambda: states("server") == ["LISTEN"], "the listener")
            with self.fabric.start(
                "rping", "-c", "-a", address, "-p", 7174, "-v", node="c"
            ) as ping:
                ping.wait_for_output("ping data")
                self.assertEqual(states("server"), ["CONNECT", "LISTEN"])
                (found,) = self.show("res show cm_id", "c")
                self.assertEqual(found["lqpn"], self.show("res show qp", "c")[0]["lqpn"])
                self.assertEqual((found["dst-addr"], found["comm"]), (f"{address}:7174", "rping"))

    def test_changes_are_not_permitted(self):
        for words in "dev set rxe0 name other", "link delete rxe0", "system set netns exclusive":
            result = self.fabric.run("rdma", *words.split())
            self.assertIn("Operation not permitted", result.stderr)


if __name__ == "__main__":
    support.main()
