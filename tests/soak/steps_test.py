"""A poster is single-stepped, and killed or stopped at each change it makes to shared state."""

import re

import support
from soak.stage import HNS, KILLS, MLX5, SHARE_MEMORY, TAPPED, Stage

STRIDE = 1 if KILLS else 64
TRIALS = {"steps": 8, "stops": 14}


class Steps(Stage):
    def halt_posters(self, scene, *options):
        # A poster that is stepped would lose its request to the polling thread.
        self.env["VERBFAB_HOOKS"] = "off"
        output = self.play(scene, STRIDE, *options)
        halts = [int(count) for count in re.findall(r": (\d+) halts", output)]
        self.assertEqual(len(halts), TRIALS[scene], output)
        # Even a read makes some twenty guarded stores, each of which counts twice.
        self.assertGreaterEqual(sum(halts), len(halts) * 40 // STRIDE, output)

    def test_kills_on_rxe(self):
        self.halt_posters("steps")

    def test_kills_on_hns(self):
        self.halt_posters("steps", *HNS)

    def test_kills_on_mlx5(self):
        self.halt_posters("steps", *MLX5)

    @support.long
    def test_kills_with_shared_memory(self):
        self.halt_posters("steps", *SHARE_MEMORY)

    @support.long
    def test_kills_of_a_poster_that_carries_packets(self):
        self.halt_posters("steps", *TAPPED)

    @support.long
    def test_stops_of_a_poster_that_carries_packets(self):
        self.halt_posters("stops", *TAPPED)

    def test_stops_on_rxe(self):
        self.halt_posters("stops")

    def test_stops_on_hns(self):
        self.halt_posters("stops", *HNS)

    def test_stops_on_mlx5(self):
        self.halt_posters("stops", *MLX5)

    def test_stops_with_shared_memory(self):
        self.halt_posters("stops", *SHARE_MEMORY)


if __name__ == "__main__":
    support.main()
