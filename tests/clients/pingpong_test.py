"""The stock ibv_*_pingpong programs exchange checked messages."""

import support
from support.subnet import OnSubnet

TRANSPORTS = ("rc", "uc", "ud", "srq")
# Over the receive depth, so that both sides post receives again.
ITERATIONS = 100
RECEIVE_DEPTH = 32


class DefaultMemory(support.FabricTestCase):
    transports = TRANSPORTS

    @classmethod
    def setUpClass(cls):
        support.require(*(f"ibv_{transport}_pingpong" for transport in TRANSPORTS))
        super().setUpClass()

    def exchange(self, transport, *flags, size=2048, gid=None, nodes=("a", "b")):
        with self.subTest(transport):
            port = support.free_port()
            server = [f"ibv_{transport}_pingpong", "-p", port, "-s", size, *flags]
            gid = self.fabric.gid_index if gid is None else gid
            server += [] if gid is None else ["-g", gid]
            server += ["-n", ITERATIONS, "-r", RECEIVE_DEPTH]
            for side in self.fabric.run_pair(server, [*server, "127.0.0.1"], port, nodes):
                self.assertIn(f"\n{2 * size * ITERATIONS} bytes in ", side.stdout)
                # A failed check of the data leaves the exit status at 0.
                self.assertNotIn("invalid data", side.stdout)
                self.assertEqual(side.stderr, "")

    def test_polling(self):
        for transport in self.transports:
            self.exchange(transport)

    def test_sleeping_on_completion_events(self):
        for transport in self.transports:
            self.exchange(transport, "-e")

    def test_data_arrives_intact(self):
        for transport in self.transports:
            self.exchange(transport, "-c", size=4096 if transport == "ud" else 65536)

    def test_both_ends_on_the_default_node(self):
        for transport in self.transports:
            self.exchange(transport, "-e", nodes=(None, None))

    def test_link_local_addresses(self):
        for transport in self.transports:
            self.exchange(transport, "-e", gid=0)

    def test_work_request_calls(self):
        self.exchange("rc", "-N", "-c")


class SharedMemory(DefaultMemory):
    fabric_options = ("--share-memory",)


@support.sample("test_data_arrives_intact", "test_link_local_addresses")
class Packets(DefaultMemory):
    fabric_options = support.PACKET_PATH


@support.long
class PacketsWithSharedMemory(DefaultMemory):
    fabric_options = (*support.SERVICE_PATH, "--share-memory")


@support.sample("test_data_arrives_intact", "test_link_local_addresses")
class InfiniBand(OnSubnet, DefaultMemory):
    pass


@support.long
class InfiniBandPackets(OnSubnet, DefaultMemory):
    fabric_options = support.PACKET_PATH


if __name__ == "__main__":
    support.main()
