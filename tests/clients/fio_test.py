"""Stock fio moves blocks with its rdma engine."""

import support
from support.middleware import MIB, MiddlewareCase

TOTAL = 4 * MIB
JOB = ["fio", "--name=job", "--ioengine=rdma", "--bs=64k", f"--size={TOTAL}"]


class Fio(MiddlewareCase):
    def setUp(self):
        support.require("fio")

    def transfer(self, verb, receiver, server_flags=(), client_flags=()):
        job = [*JOB, f"--port={support.free_port()}"]
        server = [*job, "--rw=read", "--iodepth=64", *server_flags]
        client = [*job, "--rw=write", "--iodepth=4", f"--verb={verb}", *client_flags]
        client.append(f"--hostname={self.address('a')}")
        with (
            self.expect_traffic({receiver: TOTAL}),
            self.fabric.start(*server, node="a") as serving,
        ):
            serving.wait_for_output("waiting for connection")
            result = self.fabric.run(*client, node="b").check()
            self.assertIn(f"io={TOTAL // 1024}KiB", result.stdout)
            return serving.wait()

    def send_pattern(self, sent, expected):
        verify = ["--verify=pattern", "--verify_state_save=0"]
        server_flags = [*verify, f"--verify_pattern={expected}"]
        client_flags = [*verify, f"--verify_pattern={sent}", "--do_verify=0"]
        return self.transfer("send", "a", server_flags, client_flags)

    def test_write(self):
        self.transfer("write", "a").check()

    def test_read(self):
        self.transfer("read", "b").check()

    def test_send_with_verified_blocks(self):
        self.send_pattern("0x0123456789abcd", "0x0123456789abcd").check()


@support.long
class FioOnPackets(Fio):
    fabric_options = support.SERVICE_PATH


if __name__ == "__main__":
    support.main()
