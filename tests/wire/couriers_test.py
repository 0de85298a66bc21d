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
from support.wire import LoopbackFabric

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
            before = self.packets()
            support.wait_until(lambda: self.packets() > before + 100, "further messages")
            for end in (signal.SIGSTOP, signal.SIGKILL):
                self.assertFalse(programs[0].has_ended(), programs[0].errors())
                self.assertEqual(programs[1].errors(), "")
                os.kill(pid, end)
                self.pingpong(self.server, self.client, "rc", count=20)
            programs[1].kill()

    def packets(self):
        counter = "/sys/class/infiniband/rxe0/ports/1/counters/port_rcv_packets"
        return int(self.server.run("cat", counter).check().stdout)

    def test_sends(self):
        self.torment("ibv_rc_pingpong", "-g", 1, "-s", 3000, "-n", 10**9)

    @support.long
    def test_writes(self):
        self.torment("ib_write_lat", "-x", 1, "-F", "-n", 10**7)


@support.long
class LossyCouriers(Couriers):
    """The rule keeps the client's work with its service, and meets both directions."""

    client_options = ("--fault", "drop rate=0.001", "--seed", SEED)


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
