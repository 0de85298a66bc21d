"""Every function of libc that takes a path is interposed, or is known not to need it."""

import re
from pathlib import Path

import support

PROTOTYPE = re.compile(r"\b(\w+)\s*\(([^;{}()]*)[()]")
PATH = re.compile(r"char\s*\*\s*(?:__restrict\s+)?_*(?:\w*(?:path|file|dir)\w*|template|from)\b")
# The headers' names for these functions' arguments do not show a path, or there is none.
UNMARKED = """
    access eaccess euidaccess faccessat unlink unlinkat rename renameat renameat2 glob wordexp
    realpath canonicalize_file_name getcwd getwd get_current_dir_name fts_open fts_read
    fts_children readdir readdir_r getdents64 getdirentries opendir fstat fstatfs fstatvfs fchdir
    inotify_add_watch name_to_handle_at system popen fexecve dlopen dlmopen
    openat2 pidfd_spawn pidfd_spawnp
"""
HARMLESS = {
    "only reads the text": "assert assert_fail assert_perror_fail basename xpg_basename dirname",
    "needs privileges, and acts on the host": """
        acct chroot fspick mount mount_setattr move_mount revoke swapoff swapon umount umount2
    """,
    "names a new file, for which the tree is no place": """
        mkdtemp mkostemp mkostemps mkstemp mkstemps mktemp tempnam
    """,
    "uses a kind of file that the tree lacks": """
        bindtextdomain setmntent updwtmp updwtmpx utmpname utmpxname
    """,
}


def exports(library):
    lines = support.run("nm", "-D", "--defined-only", library).check().stdout.splitlines()
    return {line.split()[-1].split("@")[0] for line in lines if "GLIBC_PRIVATE" not in line}


def plain_name(name):
    """The function of which this is a large-file, fortified or inner form."""
    return re.sub(r"^(__|_IO_)|64|_chk$|_2$", "", name)


def declared_with_a_path():
    files = support.run("dpkg", "--listfiles", "libc6-dev").check().stdout.split()
    text = "".join(Path(name).read_text(errors="replace") for name in files if name.endswith(".h"))
    code = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL)
    return {name for name, arguments in PROTOTYPE.findall(code) if PATH.search(arguments)}


class Symbols(support.FabricTestCase):
    def test_no_way_to_a_path_is_forgotten(self):
        support.require("nm", "dpkg")
        maps = self.fabric.run("cat", "/proc/self/maps").check().stdout.split()
        libc, ours = (
            exports(next(word for word in maps if word.endswith(name)))
            for name in ("/libc.so.6", "preload.so")
        )
        wanted = set(map(plain_name, declared_with_a_path() | set(UNMARKED.split())))
        harmless = set(" ".join(HARMLESS.values()).split())
        self.assertLess({"open", "nftw", "scandir", "mkdir", "execve"}, wanted)
        missed = {name for name in libc - ours - harmless if plain_name(name) in wanted}
        self.assertEqual(sorted(name for name in missed if plain_name(name) not in harmless), [])
        self.assertLessEqual(set(UNMARKED.split()), ours)

    def test_a_programs_own_basename_is_not_called(self):
        self.fabric.run(support.program("own_basename")).check()


if __name__ == "__main__":
    support.main()
