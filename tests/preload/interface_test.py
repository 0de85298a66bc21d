"""Every way of asking finds the node's interface, and the host's own as they are outside."""

import json
import sys
import textwrap

import support

NAME = "vfab0"
INDEX = 0xFAB000
ADDRESS = "127.1.0.1"
MAC = "06:76:66:01:00:01"
LINK_LOCAL = "fe80::476:66ff:fe01:1"
UNSHARE = ("unshare", "--map-root-user", "--net")


class InterfaceTestCase(support.FabricTestCase):
    def output(self, *command, node=None):
        result = self.fabric.run(*command, node=node).check()
        self.assertEqual(result.stderr, "")
        return result.stdout

    def python(self, script):
        return self.output(sys.executable, "-c", textwrap.dedent(script)).split()

    def ip(self, *words, node=None):
        support.require("ip")
        return json.loads(self.output("ip", "-j", *words, node=node))


class Calls(InterfaceTestCase):
    def test_the_interface_follows_the_hosts_own(self):
        program = support.program("interface_calls")
        inside = self.output(program).splitlines()
        outside = support.run(program).check().stdout.splitlines()
        self.assertEqual([line for line in inside if NAME not in line], outside)
        self.assertEqual(
            [line for line in inside if NAME in line and "fe80" not in line],
            [
                f"if_nameindex {NAME} {INDEX}",
                f"getifaddrs {NAME} 0x11043 {MAC} - ff:ff:ff:ff:ff:ff",
                f"getifaddrs {NAME} 0x11043 {ADDRESS} 255.255.0.0 127.1.255.255",
                f"ioctl {NAME} {INDEX} 0x1043 4200 {ADDRESS} 255.255.0.0 {MAC}",
            ],
        )
        ours = [NAME in line for line in inside if line.startswith("getifaddrs")]
        self.assertEqual(ours, sorted(ours))

    def test_other_nodes_are_neighbours(self):
        (link,) = self.ip("addr", "show", NAME, node="peer")
        peer = link["addr_info"][0]["local"]
        self.assertNotEqual(peer, ADDRESS)
        lines = self.output(support.program("interface_calls"), peer, "127.1.9.9").splitlines()
        self.assertEqual(
            lines[-2:], [f"arp {peer} {link['address']}", "arp 127.1.9.9 No such device or address"]
        )
        for words in (("show", peer), ("get", peer, "dev", NAME)):
            self.assertIn(link["address"], self.output("ip", "neigh", *words))

    def test_sysfs_leads_from_the_interface_to_the_adapter(self):
        script = (
            f"cd /sys/class/net/{NAME}; cat address ifindex mtu operstate; ls device/infiniband"
        )
        self.assertEqual(
            self.output("sh", "-ec", script).split(), [MAC, str(INDEX), "4200", "up", "rxe0"]
        )
        outside = support.run("ls", "/sys/class/net").check().stdout.split()
        self.assertCountEqual(self.output("ls", "/sys/class/net").split(), [*outside, NAME])

    def test_tcp_works_on_each_address_and_bound_to_the_device(self):
        for host in (entry["local"] for entry in self.ip("addr", "show", NAME)[0]["addr_info"]):
            scoped = f"{host}%{NAME}" if ":" in host else host
            script = f"""
                from socket import *
                family, _, _, _, address = getaddrinfo("{scoped}", 0, type=SOCK_STREAM)[0]
                server = create_server(address, family=family)
                client = socket(family)
                client.setsockopt(SOL_SOCKET, SO_BINDTODEVICE, b"{NAME}")
                client.connect((address[0], server.getsockname()[1], *address[2:]))
                client.send(b"hello")
                print(server.accept()[0].recv(5).decode())
            """
            self.assertEqual(self.python(script), ["hello"])


class Rtnetlink(InterfaceTestCase):
    def test_ip_shows_the_nodes_address_first(self):
        (link,) = self.ip("addr", "show", NAME)
        self.assertEqual((link["ifindex"], link["address"], link["mtu"]), (INDEX, MAC, 4200))
        addresses = [(entry["local"], entry["prefixlen"]) for entry in link["addr_info"]]
        self.assertIn(addresses, ([(ADDRESS, 16), (LINK_LOCAL, 64)], [(ADDRESS, 16)]))

    def test_only_the_nodes_network_is_routed_through_it(self):
        for target, device in (("127.1.0.2", NAME), (ADDRESS, NAME), ("127.0.0.1", "lo")):
            self.assertEqual(self.ip("route", "get", target)[0]["dev"], device)
        (route,) = self.ip("route", "show", "dev", NAME)
        self.assertEqual((route["dst"], route["prefsrc"]), ("127.1.0.0/16", ADDRESS))

    def test_the_hosts_links_addresses_and_routes_are_unchanged(self):
        support.require("ip")
        for words in ("link", "-br addr", "-4 route show table all", "-br addr show lo"):
            command = ("ip", "-o", *words.split())
            inside = [line for line in self.output(*command).splitlines() if NAME not in line]
            self.assertEqual(inside, support.run(*command).check().stdout.splitlines())

    def test_it_is_there_in_a_namespace_with_only_loopback_and_no_ipv6(self):
        support.require("ip", "unshare")
        if support.run(*UNSHARE, "true").returncode:
            self.skipTest("this machine allows no network namespaces")
        script = """for file in /proc/sys/net/ipv6/conf/*/disable_ipv6; do
                [ ! -w $file ] || echo 1 >$file
            done
            ip link set lo up; ip -j -4 addr; ip -j route"""
        links, routes = map(json.loads, self.output(*UNSHARE, "sh", "-ec", script).splitlines())
        self.assertEqual([link["addr_info"][0]["local"] for link in links], ["127.0.0.1", ADDRESS])
        self.assertEqual([route["dev"] for route in routes], [NAME])

    def test_an_answer_can_be_polled_peeked_and_read_after_a_child_has_run(self):
        script = f"""
            import os, select, struct, subprocess
            from socket import *
            GETLINK, REQUEST, ACK, DUMP, DONE, ERROR = 18, 1, 4, 0x300, 3, 2
            link = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE)
            subprocess.run("true")
            for flags, index, end in ((DUMP, 0, DONE), (ACK, {INDEX}, ERROR)):
                request = struct.pack("IHHII4xi8x", 32, GETLINK, REQUEST | flags, 7, 0, index)
                os.write(link.fileno(), request)
                seen = data = b""
                while data[4:6] != struct.pack("H", end):
                    assert select.select([link], [], [], 20)[0]
                    size = link.recv_into(bytearray(1), 1, MSG_PEEK | MSG_TRUNC)
                    data = os.read(link.fileno(), 65536)
                    assert len(data) == size
                    seen += data
                print(seen.count(b"{NAME}"), *struct.unpack_from("i", data, 16))
                assert not select.select([link], [], [], 0)[0]
        """
        self.assertEqual(self.python(script), ["1", "0", "1", "0"])


if __name__ == "__main__":
    support.main()
