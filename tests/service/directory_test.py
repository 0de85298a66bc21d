"""Where fabrics live, and who may touch them."""

import fcntl
import os
import secrets
import shutil
import stat
import unittest

import support
from support.sandbox import SandboxTest


class DirectoryTest(SandboxTest):
    def test_directories_are_closed_to_others_whatever_the_umask(self):
        for mask in ("000", "777"):
            script = f"""umask {mask}; "$V" run -- sh -c 'stat -c %a "$VERBFAB_DIR"'"""
            self.assertEqual(self.shell(script).check().stdout, "700\n")
            self.assertEqual(stat.S_IMODE(self.home.stat().st_mode), 0o700)

    def test_shells_agree_whatever_their_variables(self):
        name = f"test-{secrets.token_hex(4)}"
        self.env = {"HOME": None, "XDG_RUNTIME_DIR": None, "TMPDIR": None}
        self.hold("--fabric", name)
        self.env = {variable: str(support.scratch_dir()) for variable in self.env}
        self.assertEqual(self.query("status", "--fabric", name)["runs"], 1)

    def test_a_path_too_long_for_a_socket_address_works(self):
        deep = self.runtime / ("d" * 200) / ("e" * 200)
        support.run("mkdir", "-p", deep).check()
        result = self.verbfab("run", "ibv_devinfo", env={"VERBFAB_RUNTIME_DIR": str(deep)})
        self.assertIn("rxe0", result.check().stdout)

    def test_a_planted_link_is_refused(self):
        target = support.scratch_dir()
        (target / "precious").mkdir()
        self.home.symlink_to(target)
        self.assert_fails(self.verbfab("run", "echo"), 1, "symbolic link", "VERBFAB_RUNTIME_DIR")
        self.assertEqual(os.listdir(target), ["precious"])

    def test_a_home_that_is_open_to_others_is_refused(self):
        support.run("mkdir", "-m", "777", self.home).check()
        self.assert_fails(self.verbfab("run", "echo"), 1, "open to other users")

    @unittest.skipUnless(os.geteuid() == 0, "only root can make another user's directory")
    def test_another_users_home_is_refused(self):
        self.home.mkdir(0o700)
        self.assert_fails(self.verbfab("run", "echo"), 1, "belongs to another user")

    def test_nothing_is_swept_beside_a_path_from_the_environment(self):
        folder = support.scratch_dir()
        support.run("mkdir", folder / "precious").check()
        result = self.verbfab("run", "echo", env={"VERBFAB_DIR": str(folder / "gone")})
        self.assert_fails(result, 1, "has ended")
        self.assertEqual(os.listdir(folder), ["precious"])

    def lock(self, folder):
        descriptor = os.open(folder, os.O_RDONLY)
        self.cleanup.callback(os.close, descriptor)
        fcntl.flock(descriptor, fcntl.LOCK_EX)

    def test_a_held_directory_delays_only_its_own_fabric(self):
        self.verbfab("run", "true").check()
        support.run("mkdir", "-m", "700", self.home / "held").check()
        self.lock(self.home)
        self.lock(self.home / "held")
        self.verbfab("run", "--private", "true").check()
        self.verbfab("run", "true").check()
        result = self.verbfab("up", "--fabric", "held", env={"VERBFAB_TIMEOUT": "0.1"})
        self.assert_fails(result, 1, f"another process holds {self.home}/held ")

    def test_a_large_dead_fabric_gives_up_its_name_and_then_goes(self):
        self.verbfab("run", "true").check()
        script = 'mkdir -m 700 "$1" && cd "$1" && seq 5000 | xargs touch'
        self.shell(script, self.home / "default").check()
        self.assertIn("rxe0", self.verbfab("run", "ibv_devices").check().stdout)
        support.wait_until(lambda: not self.fabrics(), "the dead fabric to go")

    def test_fabrics_that_start_together_do_not_sweep_each_other_away(self):
        script = """for name in a a a b b c d e; do
                for round in 1 2 3 4 5; do "$V" run --fabric $name ibv_devices; done &
            done; wait"""
        result = self.shell(script).check()
        self.assertEqual((result.stdout.count("rxe0"), result.stderr), (40, ""), result)

    def install(self, name):
        prefix = support.scratch_dir() / name
        for part in ("bin", "lib"):
            support.run("mkdir", "-p", prefix).check()
            support.run("cp", "-r", support.product().parents[1] / part, prefix).check()
        return prefix

    def test_an_installation_may_have_spaces_and_colons_in_its_path(self):
        command = self.install("my tools:$LIB") / "bin/verbfab"
        result = support.run(command, "run", command, "run", "ibv_devinfo", env=self.env).check()
        self.assertIn("rxe0", result.stdout)
        self.assertEqual(result.stderr, "")

    def test_a_broken_installation_is_named_and_leaves_nothing(self):
        prefix = self.install("broken")
        (prefix / "lib/verbfab/verbfab-service").chmod(0o644)
        result = support.run(prefix / "bin/verbfab", "up", env=self.env)
        self.assert_fails(result, 1, "verbfab-service: Permission denied")
        shutil.rmtree(prefix / "lib")
        result = support.run(prefix / "bin/verbfab", "up", env=self.env)
        self.assert_fails(result, 1, "verbfab-service", "install again")
        self.assertEqual(self.fabrics(), [])


if __name__ == "__main__":
    support.main()
