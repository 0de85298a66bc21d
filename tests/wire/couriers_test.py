"""Programs that send and receive on the wire themselves are stopped and killed at any moment."""

import contextlib
import os
import random
import signal
import time
import unittest

import support
from support.network import free_port
from support.peers import PeersCase
from support.wire import LoopbackFabric, loopback_address
from support.workspace import product

SEED = 1
STOPS = 40
# Shorter and longer than the service waits before it relieves a thread.
PAUSES_S = (0.0002, 0.001, 0.006)


@contextlib.contextmanager
def dialogue(server, client, *command):
    """Gives the server's pid once packets flow. Both programs go on until they are ended."""
    words = [*command, "-p", free_port()]
    with server.start("sh", "-c", 'echo $$; exec "$@"', "sh", *words) as first:
        support.wait_until(lambda: server.is_listening(words[-1]), "the server")
        with client.start(*words, server.address) as second:
            pid = int(first.output().split()[0])
            support.wait_until(lambda: holds_udp_socket(pid), "a loan")
            yield pid, (first, second)


def holds_udp_socket(pid):
    with open("/proc/net/udp", encoding="ascii") as table:
        sockets = {f"socket:[{line.split()[9]}]" for line in table}
    for name in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(f"/proc/{pid}/fd/{name}") in sockets:
                return True
    return False


def packets(fabric):
    counter = "/sys/class/infiniband/rxe0/ports/1/counters/port_rcv_packets"
    return int(fabric.run("cat", counter).check().stdout)


class Couriers(PeersCase):
    client_options = ()

    @classmethod
    def setUpClass(cls):
        support.require("ibv_rc_pingpong", "ib_write_lat")
        cls.server = cls.enterClassContext(LoopbackFabric())
        cls.client = cls.enterClassContext(LoopbackFabric(*cls.client_options))

    def torment(self, *command):
        """A message that is lost, doubled or misplaced would fail or halt the dialogue."""
        draw = random.Random(SEED)
        with dialogue(self.server, self.client, *command) as (pid, programs):
            for _ in range(STOPS):
                os.kill(pid, signal.SIGSTOP)
                time.sleep(draw.choice(PAUSES_S))
                os.kill(pid, signal.SIGCONT)
                time.sleep(draw.uniform(0, 0.01))
            before = packets(self.server)
            support.wait_until(lambda: packets(self.server) > before + 100, "further messages")
            for end in (signal.SIGSTOP, signal.SIGKILL):
                self.assertFalse(programs[0].has_ended(), programs[0].errors())
                self.assertEqual(programs[1].errors(), "")
                os.kill(pid, end)
                self.pingpong(self.server, self.client, "rc", count=20)
            programs[1].kill()

    def test_sends(self):
        self.torment("ibv_rc_pingpong", "-g", 1, "-s", 3000, "-n", 10**9)

    @support.long
    def test_writes(self):
        self.torment("ib_write_lat", "-x", 1, "-F", "-n", 10**7)


@support.long
class LossyCouriers(Couriers):
    """The rule keeps the client's work with its service, and meets both directions."""

    client_options = ("--fault", "drop rate=0.001", "--seed", SEED)


class Changes(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.server = cls.enterClassContext(LoopbackFabric())
        cls.client = cls.enterClassContext(LoopbackFabric())

    def answering(self, ending):
        return support.program("wire_dialogue"), f"::ffff:{self.client.address}", ending

    def ask(self, answerer, address):
        command = (support.program("wire_dialogue"), f"::ffff:{address}", "ask")
        with self.client.start(*command) as asker:
            for end, other in ((answerer, asker), (asker, answerer)):
                other.wait_for_output("made")
                end.stdin.write(f"{other.output().split()[0]}\n".encode())
                end.wait_for_output("ready")
            for end in (answerer, asker):
                end.stdin.write(b"\n")
            asker.wait().check()

    def test_the_last_ack_leaves_though_its_program_does_nothing_more(self):
        for ending in ("stop", "sleep"):
            with self.subTest(ending), self.server.start(*self.answering(ending)) as answerer:
                self.ask(answerer, self.server.address)
                answerer.kill()

    def test_the_last_ack_leaves_though_its_fabric_ends_with_the_program(self):
        address = loopback_address()
        private = (product(), "run", "--private", "--wire", address, "--")
        with support.Process(*private, *self.answering("exit")) as answerer:
            self.ask(answerer, address)
            answerer.wait().check()

    @support.long
    def test_rules_come_and_go_in_mid_stream(self):
        support.require("ibv_rc_pingpong")
        command = ("ibv_rc_pingpong", "-g", 1, "-s", 3000, "-n", 10**9)
        with dialogue(self.server, self.client, *command) as (_, programs):
            for rule in 5 * ("late time=10us", "duplicate rate=0.1", "reorder rate=0.1"):
                self.server.query("fault", "add", rule)
                self.server.query("fault", "clear")
            before = packets(self.server)
            support.wait_until(lambda: packets(self.server) > before + 100, "further messages")
            for program in programs:
                self.assertFalse(program.has_ended(), program.errors())
            for program in programs:
                program.kill()


class Address(unittest.TestCase):
    def test_a_program_does_not_keep_the_address_of_its_fabric(self):
        support.require("ibv_rc_pingpong")
        command = ("ibv_rc_pingpong", "-g", 1, "-n", 10**9)
        with (
            LoopbackFabric() as server,
            LoopbackFabric() as client,
            dialogue(server, client, *command) as (pid, programs),
        ):
            time.sleep(0.05)
            os.kill(pid, signal.SIGSTOP)
            os.kill(server.query("status")["pid"], signal.SIGKILL)
            options = ["--wire", server.address]
            support.wait_until(
                lambda: not support.run_private("true", options=options).returncode, "the address"
            )
            self.assertTrue(holds_udp_socket(pid))
            os.kill(pid, signal.SIGKILL)
            programs[1].kill()


if __name__ == "__main__":
    support.main()
