"""Virtual functions of the hns adapter, as stock tools see them."""

import re
import unittest

import support

DIVIDED = ("--adapter", "hns", "--functions", "2")


class Functions(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.require("ibv_devinfo", "ibv_rc_pingpong")

    def test_sysfs_relates_the_functions(self):
        script = """cd /sys/class/infiniband
            cat hns_0/device/sriov_numvfs hns_9/device/device
            ls hns_0/device/virtfn8/infiniband hns_9/device/physfn/infiniband
            readlink hns_0/device/virtfn0 hns_0/device/virtfn8
            cat hns_*/device/net/*/address hns_*/ports/1/gids/1 | sort -u | wc -l"""
        options = ("--adapter", "hns", "--functions", "9")
        shown = support.run_private("sh", "-c", script, options=options).check().stdout
        self.assertRegex(shown, r"(?s)^9\n0xa22f\n.*:\nhns_9\n.*:\nhns_0\n.*01\.1\n.*02\.1\n20\n$")

    def test_status_and_the_devices_agree_on_the_shares(self):
        with support.Fabric(*DIVIDED, "--limit", "max_qp=10") as fabric:
            shown = fabric.run("ibv_devinfo", "-v").check().stdout
            devices = fabric.query("status")["nodes"][0]["devices"]
            text = support.verbfab("status", "--fabric", fabric.name).stdout
        self.assertEqual([d["resources"]["qp"]["limit"] for d in devices], [4, 3, 3])
        self.assertEqual(devices[2]["resources"]["gids"], {"used": 2, "limit": 10})
        self.assertIn("virtual function 2 of hns_0, 8 service levels", text)
        fields = {f"max_{table}": table for table in ("qp", "cq", "srq", "mr")}
        fields |= {"gid_tbl_len": "gids", "num_comp_vectors": "event_queues"}
        for field, table in fields.items():
            reported = sorted(map(int, re.findall(rf"\s{field}:\s+(\d+)", shown)))
            self.assertEqual(reported, sorted(d["resources"][table]["limit"] for d in devices))

    def test_each_function_gets_its_share_while_the_others_are_full(self):
        options = (*DIVIDED, "--limit", "max_cq=7,max_mr=9,max_srq=3,max_qp=14")
        shown = support.run_private(support.program("use_up_shares"), options=options).check()
        self.assertCountEqual(
            shown.stdout.splitlines(),
            [
                "hns_0 vectors=12 levels=8 cq=3 mr=3 srq=1 qp=6",
                "hns_1 vectors=10 levels=8 cq=2 mr=3 srq=1 qp=4",
                "hns_2 vectors=10 levels=8 cq=2 mr=3 srq=1 qp=4",
            ],
        )

    def test_functions_talk_to_each_other(self):
        with support.Fabric(*DIVIDED) as fabric:
            for device, node in (("hns_0", "a"), ("hns_2", "a"), ("hns_1", "b")):
                port = support.free_port()
                common = ["ibv_rc_pingpong", "-p", port, "-g", 1, "-n", 10, "-c", "-d"]
                client = [*common, device, "127.0.0.1"]
                for side in fabric.run_pair([*common, "hns_1"], client, port, ("a", node)):
                    self.assertIn("10 iters in", side.stdout)
                    self.assertNotIn("invalid data", side.stdout)

    def test_a_full_gid_table_is_one_functions_own(self):
        with support.Fabric("--adapter", "hns", "--functions", "9") as fabric:
            fabric.query("gid", "add", "10.0.0.1", "device=hns_1")
            add = ("gid", "add", "10.0.0.2", "device=hns_1", "--fabric", fabric.name)
            self.assertIn("no room", support.verbfab(*add).stderr)
            fabric.query("gid", "add", "10.0.0.2", "device=hns_2")

    def test_functions_share_their_adapters_cable(self):
        with support.Fabric(*DIVIDED, "--devices", "2") as fabric:
            for port, down in (("default:2", "000111"), ("default", "111111")):
                fabric.query("link", "down", port)
                states = fabric.run("sh", "-c", "cat /sys/class/infiniband/*/ports/1/state").stdout
                self.assertEqual("".join(str(+("DOWN" in s)) for s in states.splitlines()), down)

    def test_one_node_can_have_them(self):
        listing = ("ls", "/sys/class/infiniband")
        shown = support.run_private(*listing, options=("--node", "a", *DIVIDED)).check().stdout
        self.assertEqual(shown.split(), ["hns_0", "hns_1", "hns_2"])

    def test_mistakes_are_refused(self):
        for options, reason in (
            (("--functions", "2"), "rxe adapter has no virtual functions"),
            (("--node", "a", "--adapter", "rxe", "--functions", "2"), "no virtual functions"),
            (("--adapter", "hns", "--functions", "16"), "give 0 to 15"),
            ((*DIVIDED, "--limit", "max_cq=2"), "leaves some with none"),
            ((*DIVIDED, "--gids", "pairs,holes,vlan=5"), "needs 14 entries"),
        ):
            self.assertIn(reason, support.run_private("true", options=options).stderr)


if __name__ == "__main__":
    support.main()
