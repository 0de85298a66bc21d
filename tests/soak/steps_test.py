"""A poster is single-stepped, and halted after each change that it makes to shared state."""

import re

import support
from soak.stage import HNS, KILLS, SHARE_MEMORY, Stage

STRIDE = 1 if KILLS else 32
TRIALS = 9


class Steps(Stage):
    def halt_posters(self, *options):
        output = self.play("steps", STRIDE, *options)
        halts = [int(count) for count in re.findall(r": (\d+) halts", output)]
        self.assertEqual(len(halts), TRIALS, output)
        # Even a read takes two locks and two keys, and gives them back.
        self.assertGreaterEqual(sum(halts), TRIALS * 16 // STRIDE, output)

    def test_rxe(self):
        self.halt_posters()

    def test_hns(self):
        self.halt_posters(*HNS)

    @support.long
    def test_rxe_with_shared_memory(self):
        self.halt_posters(*SHARE_MEMORY)


if __name__ == "__main__":
    support.main()
