"""The layer check refuses an include that points the wrong way."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import support


def check(path, text):
    with tempfile.TemporaryDirectory() as source:
        file = Path(source, path)
        file.parent.mkdir(parents=True)
        file.write_text(text)
        command = [sys.executable, support.SOURCE / "scripts/check_layers.py", source]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)


class LayerCheck(unittest.TestCase):
    def test_accepts_own_earlier_and_system_headers(self):
        text = '#include "datapath/qp.h"\n#include "base/ring.h"\n#include <sys/mman.h>\n'
        self.assertEqual(check("datapath/qp.c", text).returncode, 0)

    def test_refuses_a_later_layer_however_it_is_spelled(self):
        for header in ('"cli/run.h"', '"../cli/run.h"', '"base/../cli/run.h"'):
            with self.subTest(header):
                result = check("base/deep/ring.h", f"\n#include {header}\n")
                self.assertEqual(result.returncode, 1)
                self.assertIn("base/deep/ring.h:2: ", result.stderr)

    def test_refuses_a_folder_that_is_not_a_layer(self):
        result = check("misc/things.c", "")
        self.assertEqual(result.returncode, 1)
        self.assertIn("is in no layer", result.stderr)


if __name__ == "__main__":
    support.main()
