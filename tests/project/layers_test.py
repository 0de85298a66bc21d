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

    def test_keeps_the_parts_of_an_adapter_apart(self):
        text = '#include "core/qp.h"\n#include "providers/driver.h"\n'
        self.assertEqual(check("providers/hns/driver_rings.c", text).returncode, 0)
        for path in ("providers/hns/adapter.c", "providers/hns/program.c", "preload/verbs.c"):
            with self.subTest(path):
                faults = check(path, text).stderr
                self.assertIn("it does not use core", faults)
                self.assertIn("it does not use providers_driver", faults)

    def test_only_providers_may_name_an_adapter(self):
        for line in (
            "if (hca->adapter == ADAPTER_hns)",
            "if (hca->adapter != 1)",
            "switch (queue->adapter) {",
            'if (!strcmp(adapter->name, "rxe"))',
            "usnic_receive(device);",
            '#include "providers/hns/hns.h"',
        ):
            with self.subTest(line):
                text = f"/* Two\n * lines. */\n{line}\n"
                faults = check("service/a.c", text).stderr
                self.assertIn("service/a.c:3: only providers may name an adapter", faults)
                self.assertEqual(check("providers/hns/adapter.c", text).returncode, 0)

    def test_comments_and_messages_may_name_an_adapter(self):
        text = '/* As in rxe,\n * and hns. */\nfail(err, "give --adapter hns");\n'
        self.assertEqual(check("service/a.c", text).returncode, 0)

    def test_only_a_link_layer_may_name_itself(self):
        for line in (
            "if (fabric->link_layer == &opa_link_layer)",
            "if (port_is_roce(port))",
            "if (port->traits.verbs_type == IBV_LINK_LAYER_ETHERNET)",
            'if (!strcmp(fabric->link_layer->name, "ib"))',
            "if (!service->fabric->subnet)",
            "name = node->place ? a : b;",
        ):
            with self.subTest(line):
                faults = check("mgmt/a.c", f"{line}\n").stderr
                self.assertIn("mgmt/a.c:1: only a link layer may name itself", faults)
                self.assertEqual(check("net/opa/opa.c", f"{line}\n").returncode, 0)

    def test_general_code_may_ask_for_a_property(self):
        text = "if (port->traits.has_lids && fabric->subnet->switch_count)\n"
        self.assertEqual(check("mgmt/a.c", text).returncode, 0)

    def test_refuses_a_folder_that_is_not_a_layer(self):
        result = check("misc/things.c", "")
        self.assertEqual(result.returncode, 1)
        self.assertIn("is in no layer", result.stderr)


if __name__ == "__main__":
    support.main()
