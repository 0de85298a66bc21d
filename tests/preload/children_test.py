"""Children and plug-ins stay on the fabric, whatever becomes of the environment."""

import sys
import textwrap

import support
from support.sandbox import compile_program

GUID = "/sys/class/infiniband/rxe0/node_guid"
START = f"""
import ctypes, os, subprocess
libc = ctypes.CDLL(None)
words = (b"cat", b"{GUID}", None)
argv, empty, cat = (ctypes.c_char_p * 3)(*words), (ctypes.c_char_p * 1)(), b"/bin/cat"
libc.clearenv()
"""
FORMS = (
    "libc.execve(cat, argv, None)",
    "libc.execv(cat, argv)",
    "libc.execvp(b'cat', argv)",
    "libc.execvpe(b'cat', argv, empty)",
    "libc.execl(cat, *words)",
    "libc.execlp(b'cat', *words)",
    "libc.execle(cat, *words, empty)",
    "libc.fexecve(os.open(cat, os.O_RDONLY), argv, empty)",
    "libc.execveat(os.open('/bin', os.O_RDONLY), b'cat', argv, empty, 0)",
    "libc.syscall({'x86_64': 59, 'aarch64': 221}[os.uname().machine], cat, argv, empty)",
    "os.waitpid(os.posix_spawn(cat, words[:2], {}), 0)",
    "os.waitpid(os.posix_spawnp('cat', words[:2], {}), 0)",
    "subprocess.run(words[:2], env={})",
    "libc.system(b\"read -r line <'%s'; echo $line\" % words[1])",
    "libc.popen(b'cat ' + words[1], b'w'); os.wait()",
)
OPEN_DEVICE = """
import ctypes, os
def use(verbs):
    verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)
    verbs.ibv_open_device.restype = verbs.ibv_create_cq.restype = ctypes.c_void_p
    device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])
    context = ctypes.c_void_p(verbs.ibv_open_device(device))
    print(bool(verbs.ibv_create_cq(context, 1, None, None, 0)))
"""
PLUG_IN = f"""
#include <stdio.h>
#include <unistd.h>
const char *whose(void) {{ return "own"; }}
__attribute__((constructor)) void start(void)
{{ printf("%s %d\\n", whose(), access("{GUID}", 0)); }}
"""
HOST = """
#include <dlfcn.h>
const char *whose(void) { return "host's"; }
int main(int count, char **words) { return !dlopen(words[1], RTLD_LAZY | RTLD_DEEPBIND); }
"""
SMALL_STACK = f"""
#include <pthread.h>
#include <spawn.h>
#include <sys/wait.h>
static char *words[] = {{ "cat", "{GUID}", 0 }}, *variables[50001];
static void *start(void *unused)
{{
    pid_t child;
    posix_spawnp(&child, "cat", 0, 0, words, variables);
    wait(0);
    return unused;
}}
int main(void)
{{
    pthread_attr_t small;
    pthread_t thread;
    for (int i = 0; i < 50000; i++)
        variables[i] = "A=1";
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 128 << 10);
    return pthread_create(&thread, &small, start, 0) || pthread_join(thread, 0);
}}
"""
FORKING_READER = """
#include <dirent.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>
static void read_one(DIR *stream)
{
    struct dirent entry, *found;
    readdir_r(stream, &entry, &found);
}
static void *read_on(void *stream) { for (;;) read_one(stream); }
int main(void)
{
    DIR *stream = opendir("/");
    pthread_t thread;
    int status = pthread_create(&thread, 0, read_on, stream);
    for (int i = 0; i < 50 && !status; i++) {
        if (!fork()) {
            alarm(10);
            close(dirfd(stream));
            read_one(opendir("/"));
            _exit(0);
        }
        wait(&status);
    }
    _exit(status != 0);
}
"""
NESTED_QUOTES = r"""
#include <stdio.h>
#include <wordexp.h>
int main(void)
{
    wordexp_t found;
    return wordexp("\"$(echo \"/e*\")\"", &found, 0) || puts(found.we_wordv[0]) < 0;
}
"""


class Children(support.FabricTestCase):
    def output(self, *command, node="b"):
        return self.fabric.run(*command, node=node).check().stdout

    def test_every_way_to_start_a_program_keeps_its_node(self):
        script = START + "".join(
            f"if not os.fork():\n    {form}; os._exit(0)\nos.wait()\n" for form in FORMS
        )
        guid = self.output("cat", GUID)
        self.assertEqual(self.output(sys.executable, "-c", script), guid * len(FORMS))

    def test_a_wrapper_keeps_its_own_preload_and_ours(self):
        script = f"echo $LD_PRELOAD; cat {GUID}"
        preload, guid = self.output("env", "-i", "LD_PRELOAD=libm.so.6", "sh", "-c", script).split()
        self.assertRegex(preload, r"^libm.so.6:[^:]*preload.so$")
        self.assertEqual(guid, self.output("cat", GUID).strip())

    def test_a_huge_environment_is_repaired_on_a_small_stack(self):
        program = compile_program(SMALL_STACK, "-pthread")
        self.assertEqual(self.output(program), self.output("cat", GUID))

    def test_a_fork_inherits_no_lock_of_a_listing(self):
        program = compile_program(FORKING_READER, "-pthread", "-Wno-deprecated-declarations")
        self.assertEqual(self.fabric.run(program).returncode, 0)

    def test_a_substitution_keeps_its_quoted_wildcards(self):
        self.assertEqual(self.output(compile_program(NESTED_QUOTES)), "/e*\n")

    def test_an_empty_directory_name_leaves_the_fabric(self):
        self.assertEqual(self.output("env", "-i", "VERBFAB_DIR=", "env"), "VERBFAB_DIR=\n")

    def test_a_nested_fabrics_service_has_no_library(self):
        script = 'pid=$("$0" status --json | grep -o \'"pid": *[0-9]*\' | head -1); '
        script += "grep -o 'verbfab-[a-z]*' /proc/${pid##*[: ]}/maps | sort -u"
        verbfab = support.product()
        names = self.output(verbfab, "run", "--private", "sh", "-c", script, verbfab).split()
        self.assertIn("verbfab-service", names)
        self.assertNotIn("verbfab-preload", names)


class PlugIns(support.FabricTestCase):
    def python(self, script):
        script = OPEN_DEVICE + textwrap.dedent(script)
        return self.fabric.run(sys.executable, "-c", script).check().stdout

    def test_deeply_bound_verbs_reach_the_device(self):
        output = self.python('use(ctypes.CDLL("libibverbs.so.1", os.RTLD_DEEPBIND))')
        self.assertEqual(output, "True\n")

    def test_verbs_in_a_new_namespace_reach_the_device(self):
        output = self.python("""
            libc = ctypes.CDLL(None)
            libc.dlmopen.restype = ctypes.c_void_p
            def load(name):
                return libc.dlmopen(ctypes.c_long(-1), name, os.RTLD_NOW)
            for _ in range(20):
                libc.dlclose(ctypes.c_void_p(load(b"libm.so.6")))
            use(ctypes.CDLL("verbs", handle=load(b"libibverbs.so.1")))
        """)
        self.assertEqual(output, "True\n")

    def test_a_plug_in_is_found_by_its_callers_paths_and_binds_deeply(self):
        support.require("gcc")
        folder = support.scratch_dir()
        support.run("mkdir", folder / "lib").check()
        for name, source, flags in (
            ("lib/plug.so", PLUG_IN, ("-shared", "-fPIC")),
            ("host", HOST, ("-rdynamic", "-Wl,-rpath,$ORIGIN/lib")),
        ):
            (folder / "source.c").write_text(source)
            support.run("gcc", folder / "source.c", "-o", folder / name, *flags).check()
        for name in ("plug.so", "$ORIGIN/lib/plug.so"):
            with self.subTest(name):
                self.assertEqual(self.fabric.run(folder / "host", name).check().stdout, "own 0\n")


if __name__ == "__main__":
    support.main()
