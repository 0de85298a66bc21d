"""The administrator's records, held against OpenSM's on the same fabric."""

import re
import unittest

import support
from support.fabric import Fabric
from support.subnet import OpenSM
from support.workspace import program, scratch_dir

GET, SET, GET_TABLE = 0x01, 0x02, 0x12
NODE, PORT, RANDOM, PATH = 0x11, 0x12, 0x16, 0x35
BAD_ATTRIBUTE, NO_RECORDS, TOO_MANY = 0x000C, 0x0300, 0x0400
M_KEY = 0x1234ABCD
SAQUERY = "saquery -t 20000"
TRUSTED = "--smkey 1"

# Each host has one way to each other, so that any engine gives the same paths.
TOPOLOGY = """
Switch 3 "left"
[1] "a"[1]	# 4xEDR
[2] "b"[1]	# 4xFDR
[3] "right"[3]	# 4xQDR

Switch 3 "right"
[1] "c"[1]	# 4xEDR
[2] "c"[2]	# 1xDDR
[3] "left"[3]	# 4xQDR

Hca 1 "a"
[1] "left"[1]	# 4xEDR

Hca 1 "b"
[1] "left"[2]	# 4xFDR

Hca 2 "c"
[1] "right"[1]	# 4xEDR
[2] "right"[2]	# 1xDDR
"""
PARTITIONS = """
Default=0x7fff, ipoib : ALL=limited, SELF=full, ALL_SWITCHES=full;
blue=0x10, sl=2 : {b}=full, {c}=limited;
"""
SETTINGS = """
qos TRUE
qos_high_limit 4
qos_sl2vl 0,1,2,3,0,1,2,15,0,1,2,3,0,1,2,3
qos_vlarb_low 0:8,1:4,2:2,3:1
qos_vlarb_high 0:1,1:0,2:0,3:0
"""

# Names in braces stand for LIDs, and those that end in _gid for GIDs.
QUERIES = """
NR
NR {b}
NR {left}
NR 999
-U {c}
PIR
PIR {left}/3
PIR {b}/1/128
-s
SWIR
SWIR {right}
SWIR {a}
LR
LR {left}
LR {left}/3 {right}/3
LR {left} {b}
LR {left} {c}
LFTR
MFTR {left}/1/0
LFTR {right}/0
LFTR {right}/7
GIR {b}/0
SMIR
SMIR {b}
PKTR {b}
--smkey 1 PKTR {b}/1/0
--smkey 1 PKTR {c}/1/0
SL2VL {b}
SL2VL {left}/1/3
VLAR {b}/1/1
VLAR {left}/3/3
-p
PR --slid {a}
PR --dlid {c}
PR --dlid 999
PR --sgid {a_gid} --dgid {c_gid}
PR --sgid {a_gid} --dgid {c_gid} --numb_path 1
PR --sgid {a_gid} --dgid {c_gid} --numb_path 3 --reversible 1
PR --sgid {a_gid} --dgid fe80::99
PR --sgid {a_gid} --slid {b}
PR --sgid {b_gid} --dgid {c_gid} --pkey 0x8010
PR --slid {b} --dlid {c} --pkey 0xffff
PR --slid {a} --dlid {b} --pkey 0x8010
PR --slid {a} --dlid {b} --sl 3
PR --slid {a} --dlid {b} --sl 7
PR --slid {a} --dgid ff12:401b:ffff::ffff:ffff
""".strip().splitlines()
SELECTIONS = {
    "mtu": (0x03, 0x05, 0x43, 0x41, 0x84, 0x87, 0xC1),
    "rate": (0x07, 0x10, 0x43, 0x42, 0x8C, 0x83, 0xBF, 0xC2),
    "pkt_lifetime": (0x05, 0x20, 0x45, 0x85, 0xA0, 0xC1),
}
QUERIES += [
    f"PR --slid {{a}} --dlid {{b}} --{name} {value}"
    for name, values in SELECTIONS.items()
    for value in values
]
# These tell how often a manager has asked, from which side, or what it chose to set.
INCIDENTAL = re.compile(
    r"\s*(ActCount|LocalPort|LifeTimeValue\S*|MulticastFDBTop|CapMask|PartEnforce\w*)\W.*"
)


def setUpModule():
    support.require("saquery")


def saved(text):
    path = scratch_dir() / "file"
    path.write_text(text)
    return path


def records(text):
    """In an order of their own, since a table has none."""
    parts = re.split(r"^(?=\S.*dump:$)", INCIDENTAL.sub("", text), flags=re.MULTILINE)
    return sorted(part.strip() for part in parts if part.strip())


def saquery(fabric, line, node="a"):
    result = fabric.run("sh", "-c", f"{SAQUERY} {line} 2>&1; true", node=node)
    return result.check().stdout


def addresses(fabric):
    names = {}
    for record in reversed(records(saquery(fabric, "NR"))):
        fields = dict(re.findall(r"(\w+)\.\.+(.*)", record))
        name, guid = fields["NodeDescription"], fields["port_guid"]
        if fields["port_num"] != "2":
            names[name] = int(fields["lid"])
            names[f"{name}_guid"] = guid
            names[f"{name}_gid"] = "fe80::" + ":".join(re.findall("....", guid[2:]))
    return names


class AsOpenSM(unittest.TestCase):
    maxDiff = None

    def answers(self, fabric, names, queries):
        found = {}
        for node, lines in (("a", queries), ("b", ["NR", "-p"]), ("c", ["NR"])):
            script = "; echo @; ".join(f"{SAQUERY} {line.format(**names)} 2>&1" for line in lines)
            output = fabric.run("sh", "-c", script, node=node).stdout
            for line, text in zip(lines, output.split("@\n"), strict=True):
                found[line, node] = records(text)
        return found

    def compare(self, options, other, left_out):
        queries = [line for line in QUERIES if not line.startswith(left_out)]
        with Fabric("--topology", saved(TOPOLOGY), *options) as fabric:
            names = addresses(fabric)
            ours = self.answers(fabric, names, queries)
            with other.manage(fabric):
                self.assertEqual(addresses(fabric), names)
                theirs = self.answers(fabric, names, queries)

        self.assertEqual(len(ours["NR", "a"]), 6)
        for query, answer in ours.items():
            with self.subTest(query):
                self.assertEqual("\n".join(answer), "\n".join(theirs[query]))

    def test_by_default(self):
        # OpenSM shows zeros for the tables that it has not written.
        self.compare([], OpenSM(node="a"), left_out=("SL2VL", "VLAR"))

    def test_with_partitions_lanes_and_lmc(self):
        with Fabric("--topology", saved(TOPOLOGY)) as plain:
            names = addresses(plain)
        partitions = PARTITIONS.format(b=names["b_guid"], c=names["c_guid"])
        options = ["--partitions", saved(partitions), "--sm-config", saved(SETTINGS), "--lmc", 1]
        other = OpenSM("minhop", partitions, SETTINGS, ("--lmc", 1), node="a")
        # OpenSM hides a limited member's cable, and with LMC those of a switch with an odd LID.
        self.compare(options, other, left_out=("LR",))


class OwnAnswers(support.FabricTestCase):
    @classmethod
    def make_fabric(cls):
        return Fabric("--topology", saved(TOPOLOGY), "--m-key", M_KEY)

    def ask(self, method, attribute, mask=0, record=b""):
        words = [method, attribute, mask, record.hex()]
        output = self.fabric.run(program("ask_administrator"), *words, node="b").check().stdout
        status, data = output.split("\n")
        return int(status), bytes.fromhex(data)

    def test_a_get_wants_exactly_one_record(self):
        lid = addresses(self.fabric)["c"].to_bytes(2)
        status, record = self.ask(GET, NODE, 1, lid)
        self.assertEqual((status, record[:2], record[44:46]), (0, lid, b"c\0"))
        self.assertEqual(self.ask(GET, NODE)[0], TOO_MANY)
        self.assertEqual(self.ask(GET, NODE, 1, b"\x77\x77")[0], NO_RECORDS)
        self.assertEqual(self.ask(GET_TABLE, NODE, 1, b"\x77\x77"), (0, b""))
        self.assertEqual(self.ask(GET_TABLE, RANDOM), (0, b""))

    def test_what_is_not_served_is_refused(self):
        self.assertEqual(self.ask(SET, NODE)[0], BAD_ATTRIBUTE)
        self.assertEqual(self.ask(GET, 0x77)[0], BAD_ATTRIBUTE)

    def test_any_component_selects(self):
        by_type, by_description = 1 << 4, 1 << 14
        _, switches = self.ask(GET_TABLE, NODE, by_type, bytes(6) + b"\x02")
        _, ports_of_c = self.ask(GET_TABLE, NODE, by_description, bytes(44) + b"c")
        self.assertEqual((len(switches), len(ports_of_c)), (2 * 112, 2 * 112))
        by_width = 1 << 13
        _, narrow = self.ask(GET_TABLE, PORT, by_width | 1 << 15, bytes(35) + b"\x01\x04")
        self.assertEqual(len(narrow), 2 * 72)

    def test_keys_are_for_the_trusted(self):
        query = f"--show_keys PIR {addresses(self.fabric)['b']}"
        self.assertIn(f"{M_KEY:x}", saquery(self.fabric, f"{TRUSTED} {query}"))
        self.assertRegex(saquery(self.fabric, query), r"Mkey:\.+0x0{16}")
        guess = bytes(4) + M_KEY.to_bytes(8)
        self.assertEqual(self.ask(GET_TABLE, PORT, 1 << 3, guess), (0, b""))
        wrong = self.fabric.run("saquery", "-t", 50, "--smkey", 2, "NR")
        self.assertNotIn("NodeRecord", wrong.stdout)

    def test_a_path_carries_what_was_asked_for(self):
        options = "--service_id 0x106 --tclass 8 --qos_class 3"
        answer = saquery(
            self.fabric, "PR --slid {a} --dlid {b} ".format(**addresses(self.fabric)) + options
        )
        for field in (r"service_id\.+0x0+106", r"tclass\.+0x8", r"qos_class\.+0x3"):
            self.assertRegex(answer, field)

    def test_the_class_is_described(self):
        self.assertRegex(saquery(self.fabric, "-c"), r"Class version\.+2")


class LargeSubnet(unittest.TestCase):
    def test_all_paths_are_refused_but_those_of_one_port_are_given(self):
        with Fabric("--topology", "fat-tree:16,3") as fabric:
            self.assertIn("SA_ERR_NO_RESOURCES", saquery(fabric, "-p", node=None))
            paths = saquery(fabric, "PR --slid 1", node=None)
            self.assertEqual(paths.count("PathRecord"), 1024 + 320)


if __name__ == "__main__":
    support.main()
