"""A program writes garbage over its own queues. Its peer's other connections, which complete on
the same CQ, and the service must go on unharmed."""

import support
from soak.stage import HNS, KILLS, MLX5, Stage
from support import PACKET_PATH, SERVICE_PATH

SCRIBBLERS = KILLS // 50 or 12


class Scribble(Stage):
    def scribble(self, *options):
        self.assertEqual(self.play("scribble", SCRIBBLERS, *options), f"{SCRIBBLERS} kills\n")

    def test_rxe(self):
        self.scribble()

    def test_rxe_by_packets(self):
        self.scribble(*PACKET_PATH)

    def test_hns(self):
        self.scribble(*HNS)

    def test_mlx5(self):
        self.scribble(*MLX5)

    def test_hns_by_packets(self):
        self.scribble(*HNS, *SERVICE_PATH)


if __name__ == "__main__":
    support.main()
