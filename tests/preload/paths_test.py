"""A program finds its node's devices in /sys and /dev, and everything else as it is outside."""

import ctypes.util
import re
import sys
import textwrap

import support

ADAPTER = "/sys/class/infiniband/rxe0"
PORT = f"{ADAPTER}/ports/1"
SLOT = "/sys/devices/pcifab0:00/fab0:00:01.0"
DEVICE = "/dev/infiniband/uverbs0"

OPENS = ("open", "open64", "openat", "__open_2", "__openat64_2", "SYS_openat", "SYS_openat2")
HOLDS = ("O_PATH", "reopen")
STATS = ("stat", "stat64", "fstatat", "statx", "__xstat", "SYS_newfstatat", "SYS_statx")
NAMES = ("realpath", "__realpath_chk", "canonicalize")
FTW_PHYS, FTW_MOUNT, FTW_CHDIR, FTW_DEPTH, FTW_ACTIONRETVAL = 1, 2, 4, 8, 16
FTS_LOGICAL, FTS_PHYSICAL, FTS_SEEDOT, FTS_XDEV = 0x2, 0x10, 0x20, 0x40


class PathsTestCase(support.FabricTestCase):
    def shell(self, script, **how):
        result = self.fabric.run("bash", "-ec", script, **how).check()
        self.assertEqual(result.stderr, "")
        return result.stdout.splitlines()

    def python(self, script):
        return self.fabric.run(sys.executable, "-c", textwrap.dedent(script)).check().stdout

    def answers(self, path):
        output = self.fabric.run(support.program("path_calls"), path).check().stdout
        return dict(line.split(" ", 1) for line in output.splitlines())

    def assert_answers(self, answers, calls, expected):
        self.assertEqual({call: answers[call] for call in calls}, dict.fromkeys(calls, expected))


class Calls(PathsTestCase):
    def test_every_call_finds_an_attribute(self):
        answers = self.answers(f"{PORT}/state")
        self.assert_answers(answers, OPENS + STATS + ("lstat",), "file")
        self.assert_answers(answers, NAMES, f"{SLOT}/infiniband/rxe0/ports/1/state")
        self.assert_answers(answers, ("access", "faccessat"), "readable")
        self.assertEqual(answers["fopen"], "4: ACTIVE")
        self.assertEqual(answers["llistxattr"], "listed")
        self.assertEqual(answers["statfs"], self.answers("/sys")["statfs"])

    def test_every_call_finds_a_directory_behind_a_link(self):
        answers = self.answers(ADAPTER)
        self.assert_answers(answers, OPENS + STATS, "directory")
        self.assert_answers(answers, (*NAMES, "chdir"), f"{SLOT}/infiniband/rxe0")
        self.assertEqual(answers["lstat"], "link")
        self.assertEqual(answers["readlink"], f"../..{SLOT.removeprefix('/sys')}/infiniband/rxe0")
        self.assertEqual(answers["glob"], f"{ADAPTER}/")

    def test_every_call_sees_a_character_device(self):
        self.assert_answers(self.answers(DEVICE), OPENS + STATS + ("lstat",), "device 231:192")

    def test_a_file_that_is_held_is_the_same_file(self):
        for path in (ADAPTER, f"{PORT}/state", DEVICE):
            with self.subTest(path):
                answers = self.answers(path)
                self.assert_answers(answers, HOLDS, answers["stat"])
                self.assertEqual(answers["fstatfs"], answers["statfs"])
                self.assertEqual(answers["held"], answers["realpath"])
                self.assertEqual(answers["inotify"], "watched")

    def test_streams_and_spawned_children_open_the_same_files(self):
        output = self.python(f"""
            import ctypes, os
            libc = ctypes.CDLL(None)
            libc.fopen.restype = libc.freopen.restype = ctypes.c_void_p
            stream = ctypes.c_void_p(libc.fopen(b"/dev/infiniband/issm0", b"r+"))
            print(os.minor(os.fstat(libc.fileno(stream)).st_rdev))
            libc.fclose(stream)
            libc.freopen(b"{DEVICE}", b"r+", ctypes.c_void_p.in_dll(libc, "stdin"))
            print(os.minor(os.fstat(0).st_rdev), flush=True)
            actions = [(os.POSIX_SPAWN_OPEN, 0, "{PORT}/state", os.O_RDONLY, 0)]
            actions += [(os.POSIX_SPAWN_OPEN, 9, "/dev/infiniband/issm0", os.O_RDWR, 0)]
            os.waitpid(os.posix_spawnp("cat", ["cat"], os.environ, file_actions=actions), 0)
        """)
        self.assertEqual(output, "64\n192\n4: ACTIVE\n")

    def test_libudev_enumerates_and_reads_the_adapter(self):
        if not ctypes.util.find_library("udev"):
            support.not_installed("libudev1")
        output = self.python("""
            import ctypes
            udev = ctypes.CDLL("libudev.so.1")
            def call(name, *arguments, gives=ctypes.c_void_p):
                function = getattr(udev, "udev_" + name)
                function.restype = gives
                result = function(*arguments)
                return gives(result) if gives is ctypes.c_void_p else result.decode()
            def text(*arguments):
                return call(*arguments, gives=ctypes.c_char_p)
            context = call("new")
            found = call("enumerate_new", context)
            call("enumerate_add_match_subsystem", found, b"infiniband")
            call("enumerate_scan_devices", found)
            path = text("list_entry_get_name", call("enumerate_get_list_entry", found))
            adapter = call("device_new_from_syspath", context, path.encode())
            print(path, text("device_get_sysattr_value", adapter, b"ports/1/state"))
            print(text("device_get_subsystem", call("device_get_parent", adapter)))
            number = ctypes.c_ulong(231 << 8 | 192)
            verbs = call("device_new_from_devnum", context, ord("c"), number)
            print(text("device_get_devnode", verbs))
        """)
        self.assertEqual(output, f"{SLOT}/infiniband/rxe0 4: ACTIVE\npci\n{DEVICE}\n")

    def test_every_call_misses_what_is_not_there(self):
        for path in (f"{ADAPTER}1", f"{ADAPTER}/no/../node_guid", f"{PORT}/gids/999", DEVICE + "1"):
            with self.subTest(path):
                self.assertEqual(set(self.answers(path).values()), {"No such file or directory"})

    def test_a_file_is_not_a_directory(self):
        for path in (f"{PORT}/state/", f"{PORT}/state/.", f"{PORT}/state/../lid", f"{DEVICE}/"):
            with self.subTest(path):
                self.assert_answers(self.answers(path), OPENS + STATS, "Not a directory")

    def test_a_table_is_complete_whichever_call_comes_first(self):
        info = self.fabric.run("ibv_devinfo", "-v").check().stdout.split()
        entries = int(info[info.index("gid_tbl_len:") + 1]) + 2
        answers = self.answers(f"{PORT}/gids")
        self.assert_answers(answers, ("opendir", "scandir"), f"{entries} entries")
        self.shell(f"test -f {PORT}/pkeys/0", node="fresh")

    def test_glob_matches_in_and_above_the_tree(self):
        self.assertEqual(self.answers("/sys/cl*/infini*/*/ports/*/lid")["glob"], f"{PORT}/lid")
        self.assertEqual(self.answers("/dev/infini*/uv*")["glob"], DEVICE)


class Spellings(PathsTestCase):
    def test_odd_spellings_name_the_same_file(self):
        for path in (
            "//sys//class/./infiniband///rxe0/node_type",
            "/dev/../sys/class/infiniband/rxe0/ports/../node_type",
            "/sys/class/infiniband/../infiniband_verbs/uverbs0/device/infiniband/rxe0/node_type",
            "/sys/class/net/lo/subsystem/vfab0/device/infiniband/rxe0/node_type",
            "/proc/self/root/sys/class/infiniband/rxe0/node_type",
            "/sys/dev/char/231:192/device/infiniband/rxe0/subsystem/rxe0/node_type",
            "/sys/bus/pci/devices/fab0:00:01.0/infiniband/rxe0/node_type",
            "/sys/class/pci_bus/fab0:00/../../fab0:00:01.0/infiniband/rxe0/node_type",
        ):
            with self.subTest(path):
                self.assertEqual(self.shell(f"cat {path}"), ["1: CA"])

    def test_relative_paths_lead_in(self):
        lines = self.shell("cd /sys/class; ls infiniband; cd /; ls dev/infiniband")
        self.assertEqual(lines[0], "rxe0")
        self.assertIn("uverbs0", lines[1:])

    def test_a_child_started_inside_knows_where_it_is(self):
        lines = self.shell(f"cd {ADAPTER}/device; env pwd -P; realpath .; readlink /proc/self/cwd")
        self.assertEqual(lines, [SLOT] * 3)

    def test_dots_lead_out_to_the_host(self):
        lines = self.shell("cd /dev/infiniband; stat -c %F ../null; cd -P ..; env pwd -P")
        self.assertEqual(lines, ["character special file", "/dev"])

    def test_paths_relative_to_a_descriptor_lead_in_and_out(self):
        output = self.python("""
            import os
            host = os.open("/sys/class", os.O_RDONLY)
            tree = os.open("infiniband", os.O_RDONLY, dir_fd=host)
            state = os.open("rxe0/ports/1/gid_attrs/types/1", os.O_RDONLY, dir_fd=tree)
            print(os.read(state, 99), os.path.samestat(os.stat("..", dir_fd=tree), os.stat(host)))
            os.fchdir(tree)
            print(os.getcwd())
        """)
        self.assertEqual(output, "b'RoCE v2\\n' True\n/sys/class/infiniband\n")

    def test_an_inherited_directory_is_in_the_tree(self):
        read = "import os; print(os.read(os.open('node_guid', 0, dir_fd=3), 19).decode())"
        script = f"""cat {ADAPTER}/node_guid; exec 3<{ADAPTER}
            cat /dev/fd/3/node_guid; {sys.executable} -c "{read}" """
        for node in ("a", "b"):
            guid, *others = self.shell(script, node=node)
            self.assertEqual(others, [guid] * 2)

    def test_clearing_the_environment_changes_nothing(self):
        output = self.python("""
            import ctypes, os
            ctypes.CDLL(None).clearenv()
            print(os.listdir("/sys/class/infiniband"))
        """)
        self.assertEqual(output, "['rxe0']\n")


class Listings(PathsTestCase):
    def test_host_directories_list_our_entries_once(self):
        self.assertEqual(self.shell("ls /dev").count("infiniband"), 1)
        self.assertEqual(self.shell("ls /sys/class").count("infiniband_verbs"), 1)
        self.assertEqual(self.shell("echo /sys/class/infini*/rxe*"), [ADAPTER])

    def test_find_walks_in_and_knows_the_types(self):
        self.assertEqual(self.shell("find /sys/class -maxdepth 2 -name 'rxe*'"), [ADAPTER])
        self.assertEqual(self.shell("find /dev/infiniband -type c -name 'uverbs*'"), [DEVICE])

    def test_a_listing_can_be_read_again(self):
        output = self.python("""
            import os
            directory = os.open("/dev", os.O_RDONLY)
            print({os.listdir(directory).count("infiniband") for _ in range(40)})
        """)
        self.assertEqual(output, "{1}\n")

    def test_long_listings_show_no_error_and_no_real_path(self):
        self.assertEqual(self.shell(f"find {SLOT} /sys/class/infiniband* -xtype l"), [])
        listing = "\n".join(self.shell(f"ls -lR {SLOT} /dev/infiniband /sys/class/infiniband*"))
        self.assertRegex(listing, r"crw-rw-rw-.* 231, +192 .* uverbs0")
        self.assertNotIn(self.shell("echo $VERBFAB_DIR")[0], listing)

    def test_adapters_of_the_host_are_hidden(self):
        isolated = "unshare --map-root-user --mount sh -ec 'mount -t tmpfs none /sys/class; {}'"
        if support.run("sh", "-c", isolated.format("true")).returncode != 0:
            self.skipTest("no mount namespace for this user")
        script = (
            "VERBFAB_DIR= mkdir -p /sys/class/infiniband/mlx5_0 /sys/class/infiniband_other;"
            "ls /sys/class/infiniband; ls /sys/class"
        )
        lines = self.fabric.run("sh", "-c", isolated.format(script)).check().stdout.splitlines()
        self.assertEqual(lines[:2], ["rxe0", "infiniband"])
        self.assertEqual(len(lines), len(set(lines)))
        self.assertFalse({"mlx5_0", "infiniband_other"} & set(lines))


class Walks(PathsTestCase):
    """libc's own walk of a copy of the tree is the judge of ours."""

    def walk(self, way, flags, *paths):
        command = (support.program("walk_calls"), way, str(flags), *paths)
        return self.fabric.run(*command).check().stdout.splitlines()

    def test_every_way_lists_the_same_entries(self):
        for path in ("/dev", "/sys/class", "/dev/infiniband", f"{PORT}/pkeys"):
            expected = sorted(self.walk("readdir", 0, path))
            for way in ("scandir", "getdents64", "getdirentries", "syscall"):
                with self.subTest(way=way, path=path):
                    self.assertEqual(sorted(self.walk(way, 0, path)), expected)

    def test_walks_from_above_find_the_tree(self):
        for way, flags in (("nftw", FTW_PHYS | FTW_MOUNT), ("fts", FTS_PHYSICAL | FTS_XDEV)):
            for top, path in (("/dev", DEVICE), ("/sys/class", ADAPTER)):
                with self.subTest(way=way, top=top):
                    self.assertIn(path, [line.split()[0] for line in self.walk(way, flags, top)])

    def test_walks_report_as_libcs_do(self):
        top = f"{SLOT}/infiniband"
        copy = support.scratch_dir().resolve()
        self.shell(f"""
            find {top} -type d -printf '{copy}%p\\0' | xargs -0 mkdir -p
            find {top} -type f -printf '{copy}%p\\0' | xargs -0 touch
            find {top} -type l -printf '{copy}%p\\0' | xargs -0 -n1 ln -s .
        """)
        ways = [("nftw", FTW_PHYS | more) for more in (0, FTW_CHDIR, FTW_DEPTH, FTW_ACTIONRETVAL)]
        ways += [("fts", FTS_PHYSICAL | more) for more in (0, FTS_SEEDOT)]
        for way, flags in ways:
            with self.subTest(way=way, flags=flags):
                ours, libcs = (
                    sorted(
                        re.sub(r"base \d+", "", line.replace(str(copy), ""))
                        for line in self.walk(way, flags, path)
                    )
                    for path in (top, f"{copy}{top}")
                )
                self.assertEqual(ours, libcs)

    def test_walks_that_follow_links_report_as_libcs_do(self):
        folder = support.scratch_dir()
        (folder / "a/b").mkdir(parents=True)
        (folder / "a/b/up").symlink_to("..")
        (folder / "a/nowhere").symlink_to("missing")
        ours = self.walk("fts", FTS_LOGICAL, folder, DEVICE)
        self.assertEqual(
            [line for line in ours if DEVICE not in line], self.walk("fts", FTS_LOGICAL, folder)
        )

    def test_wordexp_matches_in_the_tree(self):
        words = "a /sys/cl*/infiniband/r?e[0] '/dev/inf*' /no/* $(echo '/dev/nul')? /dev/inf*/uv*"
        self.assertEqual(
            self.walk("wordexp", 0, words),
            ["a", ADAPTER, "/dev/inf*", "/no/*", "/dev/null", DEVICE],
        )


class Attributes(PathsTestCase):
    def test_each_node_has_its_own_tree(self):
        guids = {self.shell(f"cat {ADAPTER}/node_guid", node=name)[0] for name in ("a", "b")}
        self.assertEqual(len(guids), 2)

    def test_gids_name_the_interface_under_the_device(self):
        interface, below = self.shell(f"cat {PORT}/gid_attrs/ndevs/1; ls {ADAPTER}/device/net")
        self.assertEqual(interface, below)

    def test_an_unset_attribute_opens_but_cannot_be_read(self):
        output = self.python(f"""
            import errno
            with open("{PORT}/gid_attrs/types/20") as file:
                try:
                    file.read()
                except OSError as error:
                    print(errno.errorcode[error.errno])
        """)
        self.assertEqual(output, "EINVAL\n")

    def test_writing_is_refused(self):
        for path in (f"{ADAPTER}/node_type", f"{ADAPTER}/new", "/dev/infiniband/new"):
            with self.subTest(path):
                self.assertIn("Permission denied", self.fabric.run("tee", path).stderr)
        self.assertEqual(self.shell(f"cat {ADAPTER}/node_type"), ["1: CA"])

    def test_changes_are_refused(self):
        for command, reason in (
            ("rm -f node_type", "Permission denied"),
            ("mv node_type other", "Permission denied"),
            ("mkdir new", "Permission denied"),
            (f"mkdir {PORT}", "File exists"),
            (f"chmod 0 {PORT}/state", "Operation not permitted"),
        ):
            with self.subTest(command):
                result = self.fabric.run("sh", "-c", f"cd {ADAPTER}; {command}")
                self.assertIn(reason, result.stderr)

    def test_live_files_can_be_copied(self):
        copy = support.scratch_dir()
        lines = self.shell(f"cp {PORT}/state {PORT}/pkeys/0 {copy}; cd {copy}; cat state 0")
        self.assertEqual(lines, ["4: ACTIVE", "0xffff"])


class OtherPaths(PathsTestCase):
    def assert_as_outside(self, *command):
        inside, outside = self.fabric.run(*command), support.run(*command).check()
        self.assertEqual(
            (inside.returncode, inside.stdout, inside.stderr), (0, outside.stdout, outside.stderr)
        )

    def test_every_call_answers_as_outside(self):
        folder = support.scratch_dir()
        (folder / "dev/infiniband").mkdir(parents=True)
        (folder / "dev/infiniband/uverbs0").write_text("231:192\n")
        (folder / "infiniband").symlink_to("dev/infiniband")
        (folder / "loop").symlink_to("loop")
        for path in (
            *("", ".", "/", "/dev/null", "/etc/passwd/", "/sys/class/net/lo", "/no/infiniband"),
            *("/dev/infinibandit", "/infiniband" * 300, "infiniband/" * 500),
            *(folder / name for name in ("infiniband/uverbs0", "infiniband/..", "loop", "*/*")),
        ):
            with self.subTest(str(path)[:60]):
                self.assert_as_outside(support.program("path_calls"), path)

    def test_a_null_path_fails_as_outside(self):
        self.assert_as_outside(support.program("path_calls"))

    def test_files_are_created_with_their_modes(self):
        script = """
            cd "$(mktemp -d -p .)"; umask 027
            mkdir -p sys/class/infiniband; echo text > sys/class/infiniband/file
            tar cf - sys | tar xf - -C sys; find . -printf '%m %y %p\\n' | sort
        """
        self.assert_as_outside("bash", "-ec", script)

    def test_relative_paths_are_ordinary_after_a_visit_to_the_tree(self):
        folder = support.scratch_dir().resolve()
        script = f"cd {ADAPTER}; cd {folder}; echo text > visit; cat visit; env pwd -P"
        self.assertEqual(self.shell(script), ["text", str(folder)])


if __name__ == "__main__":
    support.main()
