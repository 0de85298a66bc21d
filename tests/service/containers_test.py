"""Containers that have only a folder in common share a fabric."""

import support
from support.sandbox import SandboxTest

CONTAINER = ("unshare", "--map-current-user", "--pid", "--fork", "--kill-child", "--mount-proc")
CONTAINER += ("--net", "--ipc", "--uts")


class Containers(SandboxTest):
    def contained(self, *words):
        return support.Process(*CONTAINER, *words, env=self.env)

    def setUp(self):
        super().setUp()
        support.require("unshare", "rping")
        if support.run(*CONTAINER, "true").returncode:
            self.skipTest("no namespaces can be made here")
        script = '"$0" up && "$0" run --node a -- true && echo ready && exec cat'
        service = self.contained("sh", "-c", script, support.product())
        self.cleanup.enter_context(service).wait_for_output("ready")

    def test_checked_data_crosses_between_them(self):
        run = (support.product(), "run", "--node")
        rping = ("--", "rping", "-V", "-C", 10, "-S", 60000, "-a", "127.1.0.2")
        with self.contained(*run, "a", *rping, "-s", "-P") as server:
            show = ("run", "--node", "a", "--", "rdma", "resource", "show", "cm_id")
            server.wait_for(lambda: "LISTEN" in self.verbfab(*show).stdout, "the listener")
            with self.contained(*run, "b", *rping, "-c", "-v") as client:
                self.assertEqual(client.wait().stdout.count("ping data"), 10)

    def test_each_hears_of_its_own_mistakes(self):
        suite = support.product().with_name("verbfab-conformance")
        run = (support.product(), "run", "--check=strict", "--")
        with self.contained(*run, "sh", "-c", "ibv_devinfo && exec cat") as sound:
            sound.wait_for_output("PORT_ACTIVE")
            with self.contained(*run, suite, "remote_error.") as faulty:
                result = faulty.wait(120)
            self.assertIn(" 0 failed,", result.stdout)
            self.assertRegex(result.stderr, r"error: .*pid 1\d{7}.*REM_ACCESS_ERR")
            self.assertEqual(result.returncode, 1)
            self.assertEqual(sound.wait().check().stderr, "")


if __name__ == "__main__":
    support.main()
