"""DCQCN as another machine meets it, and its files in sysfs. The test is the peer's adapter."""

import contextlib
import socket
import struct
import unittest
from collections.abc import Iterator

import support
from support.captures import bth
from support.process import wait_until
from support.wire import PORT, LoopbackFabric, loopback_address, with_icrc

ECN = "/sys/class/net/vfab0/ecn"
RC_SEND_ONLY, CNP = 0x04, 0x81
PEER_QPN = 0x1234
ECT0, CE = 2, 3


class Peer:
    """The far end of a stock pingpong's connection."""

    def __init__(self, fabric: LoopbackFabric, udp: socket.socket, qpn: int) -> None:
        self.fabric, self.udp, self.qpn = fabric, udp, qpn
        self.tos = 0  # of the first request
        self.source = ("", 0)  # of the last packet

    def send(self, body: bytes, tos: int) -> None:
        self.udp.setsockopt(socket.SOL_IP, socket.IP_TOS, tos)
        datagram = with_icrc(body, self.udp.getsockname(), self.fabric.address)
        self.udp.sendto(datagram, (self.fabric.address, PORT))

    def send_marked(self, priority: int = 0) -> None:
        self.send(bth(RC_SEND_ONLY, 0, b"ping", self.qpn), priority << 5 | CE)

    def receive(self, opcode: int) -> tuple[bytes, int]:
        while True:
            data, controls, _, self.source = self.udp.recvmsg(2000, 100)
            if data[0] == opcode:
                return data, controls[0][2][0]

    def counter(self, name: str) -> int:
        script = f"cat /sys/class/infiniband/*/ports/1/hw_counters/{name}"
        return int(self.fabric.run("sh", "-c", script).check().stdout)

    def await_count(self, name: str, count: int) -> None:
        wait_until(lambda: self.counter(name) == count, f"{name} to be {count}")


@contextlib.contextmanager
def connected(*options: str) -> Iterator[Peer]:
    support.require("ibv_rc_pingpong")
    address = loopback_address()
    with (
        LoopbackFabric(*options) as fabric,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.create_server((address, 0)) as listener,
    ):
        udp.bind((address, PORT))
        udp.setsockopt(socket.SOL_IP, socket.IP_RECVTOS, 1)
        udp.settimeout(30)
        listener.settimeout(30)
        port = listener.getsockname()[1]
        with fabric.start("ibv_rc_pingpong", "-e", "-g", 1, "-s", 4, "-p", port, address):
            with listener.accept()[0] as setup:
                qpn = int(setup.recv(100).split(b":")[1], 16)
                gid = "0" * 20 + "ffff" + socket.inet_aton(address).hex()
                setup.sendall(f"0000:{PEER_QPN:06x}:000000:{gid}\0".encode())
                setup.recv(100)
            peer = Peer(fabric, udp, qpn)
            request, peer.tos = peer.receive(RC_SEND_ONLY)
            # The ACK keeps the connection from timing out.
            peer.send(bth(0x11, int.from_bytes(request[9:12]), b"\x1f\0\0\1", qpn), 0)
            yield peer


class Wire(unittest.TestCase):
    def test_a_mark_gets_a_cnp_as_a_connectx_sends_it(self):
        with connected() as peer:
            self.assertEqual(peer.tos, 0)
            peer.send_marked()
            cnp, tos = peer.receive(CNP)
            self.assertEqual(tos, 0xC2)
            header = struct.pack("!BBHII", CNP, 0, 0xFFFF, 0x40000000 | PEER_QPN, 0)
            target = peer.udp.getsockname()[0]
            self.assertEqual(cnp, with_icrc(header + bytes(16), peer.source, target))
            self.assertEqual(peer.counter("np_cnp_sent"), 1)

    def test_what_is_written_to_sysfs_is_obeyed(self):
        with connected("--cc", "dcqcn", "--adapter", "hns") as peer:
            self.assertEqual(peer.tos, ECT0)
            script = f"cd {ECN}/roce_np; echo 40 > cnp_dscp; echo 0 > enable/3; cat enable/3"
            self.assertEqual(peer.fabric.run("sh", "-c", script).check().stdout, "0\n")
            peer.send_marked(priority=3)
            peer.send_marked()
            self.assertEqual(peer.receive(CNP)[1], 40 << 2 | ECT0)
            self.assertEqual(peer.counter("np_ecn_marked_roce_packets"), 2)
            self.assertEqual(peer.counter("np_cnp_sent"), 1)
            for qpn, counter in ((peer.qpn, "rp_cnp_handled"), (0xABCDE, "rp_cnp_ignored")):
                peer.send(bth(CNP, 0, bytes(16), qpn), 0xC2)
                peer.await_count(counter, 1)

    def test_without_congestion_control_a_cnp_is_ignored(self):
        with connected("--cc", "none") as peer:
            peer.send_marked()
            peer.send(bth(CNP, 0, bytes(16), peer.qpn), 0xC2)
            peer.await_count("rp_cnp_ignored", 1)
            self.assertEqual(peer.counter("np_cnp_sent"), 0)


class Sysfs(unittest.TestCase):
    def test_a_bad_value_changes_nothing_and_each_node_has_its_own(self):
        file = f"{ECN}/roce_rp/dce_tcp_g"
        script = f"for v in 900 1024 -1 x '9 9'; do echo $v > {file}; cat {file}; done"
        with support.Fabric("--adapter", "mlx5") as fabric:
            self.assertEqual(fabric.run("bash", "-c", script, node="a").check().stdout, "900\n" * 5)
            self.assertEqual(fabric.run("cat", file, node="b").check().stdout, "1019\n")

    def test_a_bad_value_fails_the_write(self):
        file = f"{ECN}/roce_rp/dce_tcp_g"
        with support.Fabric() as fabric:
            for shell, line in (
                ("bash", f"echo $0 > {file}"),
                ("sh", f"printf $0 > {file}"),
                ("sh", f"echo $0 | tee {file}"),
            ):
                with self.subTest(shell=shell, line=line):
                    self.assertEqual(fabric.run(shell, "-c", line, "1024").returncode, 1)
                    fabric.run(shell, "-c", line, "7").check()
            refused = fabric.run("bash", "-c", f"echo x > {file}; echo done", env={"LC_ALL": "C"})
            self.assertEqual(refused.stdout, "done\n")
            self.assertIn("Invalid argument", refused.stderr)
            inherited = fabric.run("sh", "-c", f"echo 8 | cat > {file}; cat {file}").check()
            self.assertEqual(inherited.stdout, "8\n")


if __name__ == "__main__":
    support.main()
