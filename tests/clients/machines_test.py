"""Stock tools on nodes with several adapters, lowered limits and unusual GID tables."""

import unittest

import support
from support.rdma_cm import rping

LAYOUT = ("--devices", "2", "--ports", "2", "--device-name", "mlx5_0", "--gids", "pairs,vlan=100")


class Machines(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.require("ibv_devinfo", "ibv_rc_pingpong")

    def test_devinfo_shows_the_fittings(self):
        options = (*LAYOUT, "--mtu", "1024", "--limit", "max_qp=64")
        shown = support.run_private("ibv_devinfo", "-v", options=options).check().stdout
        self.assertRegex(shown, r"hca_id:\s+mlx5_1")
        self.assertRegex(shown, r"max_qp:\s+64\n")
        self.assertRegex(shown, r"active_mtu:\s+1024")
        self.assertRegex(shown, r"GID\[\s+3\]:\s+::ffff:127\.131\.0\.1, RoCE v2")

    def test_a_limit_is_enforced(self):
        result = support.run_private("ibv_rc_pingpong", options=("--limit", "max_qp_wr=64"))
        self.assertIn("Couldn't create QP", result.stderr)

    def test_an_srq_of_the_largest_size_can_be_armed(self):
        command = (support.program("fault_probe"), "shared", 0)
        support.run_private(*command, options=("--limit", "max_srq_wr=64")).check()

    def test_one_resource_too_many_is_refused(self):
        for limit in ("max_qp", "max_cq", "max_mr"):
            options = ("--check", "--limit", f"{limit}=1")
            result = support.run_private(support.program("bad_requests"), "none", options=options)
            self.assertRegex(result.stderr, f"ENOMEM.* {limit} is 1")

    def test_rping_finds_each_routable_gid_of_an_unusual_table(self):
        options = ("--gids", "pairs,holes,ipv6-first", "--devices", "2", "--path", "packet")
        with support.Fabric(*options) as fabric:
            fabric.run("true", node="a").check()
            gids = {entry["gid"] for entry in fabric.query("gid", "list", "--node", "a")["gids"]}
            addresses = [gid.removeprefix("::ffff:") for gid in gids if not gid.startswith("fe80")]
            self.assertEqual(len(addresses), 4)
            for address in sorted(addresses):
                rping(fabric, address=address)

    def test_mistakes_are_refused(self):
        for options in (("--limit", "max_qp=65537"), ("--gids", "pairs", "--link-layer", "ib")):
            self.assertIn(options[0], support.run_private("true", options=options).stderr)

    def test_a_gid_comes_and_goes(self):
        with support.Fabric(*LAYOUT) as fabric:
            added = fabric.query("gid", "add", "10.0.0.5", "vlan=7")["gids"]
            self.assertEqual([(e["index"], e["type"]) for e in added], [(8, "v1"), (9, "v2")])
            name = fabric.run("cat", "/sys/class/infiniband/mlx5_0/ports/1/gid_attrs/ndevs/9")
            self.assertEqual(name.stdout, "vfab0.7\n")
            self.assertEqual(fabric.query("gid", "del", "10.0.0.5")["gids"], added)
            self.assertEqual(fabric.query("gid", "list", "vlan=7")["gids"], [])


if __name__ == "__main__":
    support.main()
