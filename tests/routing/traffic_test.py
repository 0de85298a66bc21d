"""`verbfab route --traffic` gives the load that a job's flows put on each link."""

import json
import unittest
from xml.etree import ElementTree

import support
from support.fabric import verbfab
from support.workspace import scratch_dir

MIB = 1 << 20
TREE = "fat-tree:4,2"  # eight hosts, two on each leaf


def traffic(topology, spelling, *more, status=0):
    result = verbfab("route", topology, "--traffic", spelling, *more, "--json")
    if result.returncode != status:
        raise AssertionError(f"expected status {status}:\n{result}")
    return json.loads(result.stdout)["traffic"]


def sent(report, key="bytes"):
    """What each host's adapter sends, if anything."""
    links = report["links"]
    return {one["node"]: one[key] for one in links if one[key] and one["node"].startswith("host")}


def taken(report):
    links = [one for one in report["links"] if one["peer"]["node"].startswith("host")]
    return {one["peer"]["node"]: one["flows"] for one in links if one["flows"]}


def saved(text, **how):
    path = scratch_dir() / "flows"
    path.write_text(text, **how)
    return path


class Patterns(unittest.TestCase):
    def test_all_to_all_loads_the_links_as_all_routes_do(self):
        report = json.loads(
            verbfab("route", "torus:3,4", "--traffic", "all-to-all", "--json").stdout
        )
        job = report["traffic"]
        cables = sum(row["cables"] * row["routes"] for row in report["lengths"])
        self.assertEqual(sum(link["flows"] for link in job["links"]), cables)
        self.assertEqual(job["most_flows"], report["load"]["most"])
        self.assertEqual((job["flows"], job["lost_flows"]), (12 * 11, 0))
        self.assertEqual(len(job["links"]), 2 * 12 + report["load"]["links"])

    def test_only_the_listed_hosts_take_part(self):
        report = traffic(TREE, "all-to-all:host-[0-1,5],host-1 size=4k")
        self.assertEqual(sent(report), {"host-0": 8192, "host-1": 8192, "host-5": 8192})

    def test_a_list_may_have_blanks(self):
        spaced = traffic(TREE, "ring: host-[0-1, 5],  host-7  size=4k ")
        self.assertEqual(spaced, traffic(TREE, "ring:host-[0-1,5,7] size=4k"))

    def test_incast(self):
        self.assertEqual(taken(traffic(TREE, "incast:host-[3-6]")), {"host-3": 3})
        self.assertEqual(taken(traffic(TREE, "incast:host-[3-6] to=host-0")), {"host-0": 4})

    def test_shift_and_ring(self):
        for spelling, crossing in [("ring", 4), ("shift", 8), ("shift by=7", 4)]:
            links = traffic(TREE, spelling)["links"]
            between = sum(link["flows"] for link in links if link["between_switches"])
            self.assertEqual(between, 2 * crossing, spelling)

    def test_allreduce_passes_its_buffer_round_almost_twice(self):
        self.assertEqual(set(sent(traffic(TREE, "allreduce size=8k")).values()), {14 * 1024})

    def test_a_permutation_follows_its_seed(self):
        one, same, other = (traffic("torus:4,4", f"permutation seed={n}") for n in (5, 5, 6))
        self.assertEqual(taken(one), {f"host-{i}": 1 for i in range(16)})
        self.assertEqual(one, same)
        self.assertNotEqual(one, other)

    def test_mistakes(self):
        for spelling, message in [
            ("gossip", "neither a file nor a pattern"),
            ("ring:", "no hosts follow"),
            ("ring:host-1", "two hosts"),
            ("ring:host-[1-", "without its ]"),
            ("ring:host-[0-8]", '"host-8"'),
            ("ring:host-[0-99999999]", "more than 65536"),
            ("ring:host-0,leaf-0", "is a switch"),
            ("ring by=2", 'no key "by"'),
            ("shift by=8", "1 to 7"),
            ("ring size=much", "no size"),
        ]:
            with self.subTest(spelling):
                result = verbfab("route", TREE, "--traffic", spelling)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(message, result.stderr)


class Files(unittest.TestCase):
    def test_each_form_gives_the_same_loads(self):
        expected = traffic(TREE, saved("# job\nhost-0 host-5 2000\nhost-7,host-1,4k"))
        self.assertEqual(sent(expected), {"host-0": 2000, "host-7": 4096})
        for text in [
            "Nodes 8\nConnections 2\nTriggers 1\n0->5 id 1 start 0 size 2000 send_done_trigger 1\n"
            "7->1 id 2 trigger 1 size 4096\ntrigger id 1 oneshot\n",
            '"Source","Destination","Size"\n"host-0","host-5",2000\n"host-7","host-1",4096\n',
            "src,dst,bytes\nhost-0,host-5,2000.0\nhost-7,host-1,4096.0\n",
            "Size (bytes),Destination host,Source host\n2000,5,0\n4096,1,7\n",
            "src;dst;bytes\nhost-0;host-5;2000\nhost-7;host-1;4096\n",
            "2\n0 5 3 100 2000 2.0\n7 1 3 100 4096 2.1\n2 3 3 100 1 2\n\nFirst line: flow #\n",
        ]:
            self.assertEqual(
                traffic(TREE, saved(text, encoding="utf-16", newline="\r\n")), expected
            )

    def test_mistakes(self):
        for text, message in [
            ("Nodes 16\n0->9 size 1", "flows:2: .*topology's 8 hosts"),
            ("src,dst,start_us\n0,1,50", ":2: .*keep only source, destination and size"),
            ("src,dst,Size (KB)\n0,1,50", ":1: .*has a unit"),
            ("src,size\n0,1", ":1: .*lacks a source or a destination"),
            ("3\n0 1 3 100 1 0", "promises 3 flows and has 1"),
            ("host-0\nhost-1\n", "flows:1: .*list of hosts"),
            ("", "no flow"),
        ]:
            result = verbfab("route", TREE, "--traffic", saved(text))
            self.assertEqual(result.returncode, 2)
            self.assertRegex(result.stderr, message)


class Rails(unittest.TestCase):
    def test_a_flow_keeps_to_its_rails(self):
        report = traffic("rails:4,4", "ring")
        self.assertEqual(list(sent(report).values()), [MIB // 4] * 16)
        self.assertEqual(report["most_flows"], 0)

    def test_the_other_rails_take_over_from_a_lost_one(self):
        report = traffic("rails:4,4", "incast:host-[0-1]", "--without", "host-0:2", status=3)
        self.assertEqual((report["lost_flows"], report["most_flows"]), (0, 0))
        self.assertEqual((len(sent(report)), report["bytes"]), (3, MIB))

    def test_an_adapter_can_be_named(self):
        self.assertEqual(len(sent(traffic("rails:4,4", "ring:host-[0-3]/HCA-2"))), 4)


class Together(unittest.TestCase):
    def test_a_lost_spine_doubles_the_load(self):
        report = traffic(TREE, "shift", "--without", "spine-0")
        self.assertEqual((report["before"]["most_flows"], report["most_flows"]), (1, 2))
        self.assertEqual(report["busy_us"], 2 * report["before"]["busy_us"])

    def test_dumped_tables_are_not_repaired(self):
        folder = scratch_dir()
        whole = traffic(TREE, "shift", "--dump", folder)
        self.assertEqual(traffic(TREE, "shift", "--tables", folder), whole)
        report = traffic(TREE, "shift", "--tables", folder, "--without", "spine-0", status=3)
        self.assertEqual(report["lost_flows"], 4)

    def test_text_and_picture(self):
        path = scratch_dir() / "load.svg"
        text = verbfab("route", TREE, "--traffic", "incast", "--picture", path).check().stdout
        self.assertIn("leaf-0:1 to host-0:1 carries 7 flows", text)
        self.assertIn("7 flows", "".join(ElementTree.parse(path).getroot().itertext()))
        verbfab("route", TREE, "--traffic", "ring", "--without", "spine-0", "--picture", path)
        self.assertIn("spine-0:1", "".join(ElementTree.parse(path).getroot().itertext()))

    def test_a_picture_that_finds_no_room_leaves_the_earlier_one(self):
        path = saved("earlier")
        path.chmod(0o666)
        words = ("route", TREE, "--traffic", "ring", "--picture", path)
        script = 'trap "" XFSZ; exec prlimit --fsize=1000 "$@"'
        result = support.run("sh", "-c", script, "sh", support.product(), *words)
        self.assertIn("ulimit -f", result.stderr)
        self.assertEqual((result.returncode, path.read_text()), (1, "earlier"))


if __name__ == "__main__":
    support.main()
