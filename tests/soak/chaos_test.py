"""Checked traffic while programs are killed, stopped and forked, and links flap."""

import support
from soak.stage import HNS, INFINIBAND, KILLS, MLX5, SHARE_MEMORY, TAPPED, Stage
from support import PACKET_PATH, SERVICE_PATH
from support.conda import require_conda_tests
from support.datagrams import libfabric_settings

SHARES = 13  # one for each test of Verbs
EACH = -(-KILLS // SHARES) or 16


class Chaos(Stage):
    def soak(self, *options, kills=EACH, **how):
        self.assertEqual(self.play("chaos", kills, *options, **how), f"{kills} kills\n")


class Verbs(Chaos):
    def test_direct_path(self):
        self.soak()

    def test_direct_path_with_shared_memory(self):
        self.soak(*SHARE_MEMORY)

    def test_packets_that_posters_carry(self):
        self.soak(*TAPPED)

    @support.long
    def test_packets_that_the_service_carries(self):
        self.soak(*SERVICE_PATH)

    def test_infiniband_with_shared_memory(self):
        self.soak(*INFINIBAND, *SHARE_MEMORY)

    def test_infiniband_by_packets(self):
        self.soak(*INFINIBAND, *PACKET_PATH)

    def test_hns(self):
        self.soak(*HNS)

    def test_hns_by_packets_with_shared_memory(self):
        self.soak(*HNS, *SERVICE_PATH, *SHARE_MEMORY)

    def test_mlx5_on_infiniband(self):
        self.soak(*MLX5, *INFINIBAND)

    @support.long
    def test_mlx5_by_packets(self):
        self.soak(*MLX5, *PACKET_PATH)

    @support.long
    def test_packet_path_with_shared_memory(self):
        self.soak(*PACKET_PATH, *SHARE_MEMORY)

    @support.long
    def test_infiniband(self):
        self.soak(*INFINIBAND)

    @support.long
    def test_hns_beside_rxe_with_shared_memory(self):
        self.soak(*SHARE_MEMORY, last_node=HNS)


class Usnic(Chaos):
    """Its actors take much longer to start, so it has fewer kills."""

    actor = "soak-usnic"

    @classmethod
    def setUpClass(cls):
        require_conda_tests()
        cls.actor_settings = libfabric_settings()

    def test_datagrams(self):
        self.soak("--adapter", "usnic", kills=max(EACH // 5, 8))

    def test_datagrams_with_shared_memory(self):
        self.soak("--adapter", "usnic", *SHARE_MEMORY, kills=max(EACH // 5, 8))


if __name__ == "__main__":
    support.main()
