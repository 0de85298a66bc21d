"""Builds packets and capture files, with none of verbfab's code."""

import socket
import struct
import zlib
from collections.abc import Iterable

SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0x00, 0x01, 0x02, 0x04
READ, RESPONSE_FIRST, RESPONSE_MIDDLE, RESPONSE_LAST, ACK = 0x0C, 0x0D, 0x0E, 0x0F, 0x11
UD_SEND = 0x64
ETHERNET, RAW, COOKED, ERF, COOKED_V2 = 1, 101, 113, 197, 276
IPV4, IPV6, ROCE_V1 = 0x0800, 0x86DD, 0x8915
SECONDS = 1_700_000_000


def bth(opcode: int, psn: int, rest: bytes = b"", qpn: int = 0x11) -> bytes:
    return struct.pack(">BBHII", opcode, 0, 0xFFFF, qpn, psn % 2**24) + rest


def _icrc(
    network: bytes, variant: Iterable[int], transport: bytes, lrh: bytes = b"\xff" * 8
) -> bytes:
    masked = bytearray(network + transport)
    for at in (*variant, len(network) + 4):
        masked[at] = 0xFF
    if masked[0] >> 4 == 6:
        masked[0] |= 0x0F
    return struct.pack("<I", zlib.crc32(lrh + masked))


def _udp(length: int, port: int = 4791) -> bytes:
    return struct.pack(">HHHH", 49152, port, 8 + length, 0)


def ipv4_headers(
    length: int, identification: int = 0, options: bytes = b"", back: bool = False, port: int = 4791
) -> bytes:
    hosts = [socket.inet_aton(f"192.0.2.{host}") for host in ((2, 1) if back else (1, 2))]
    size = 20 + len(options)
    start = struct.pack(">BBHH", 0x40 | size // 4, 0, size + 8 + length, identification)
    return start + b"\x40\0\x40\x11\0\0" + b"".join(hosts) + options + _udp(length, port)


def ipv4(
    transport: bytes,
    identification: int = 0,
    options: bytes = b"",
    back: bool = False,
    port: int = 4791,
) -> bytes:
    network = ipv4_headers(len(transport) + 4, identification, options, back, port)
    variant = (1, 8, 10, 11, len(network) - 2, len(network) - 1)
    return network + transport + _icrc(network, variant, transport)


def _grh(length: int, next_header: int) -> bytes:
    hosts = [socket.inet_pton(socket.AF_INET6, f"2001:db8::{host}") for host in (1, 2)]
    return struct.pack(">IHBB", 6 << 28, length, next_header, 64) + b"".join(hosts)


def ipv6(transport: bytes) -> bytes:
    network = _grh(len(transport) + 12, 17) + _udp(len(transport) + 4)
    return network + transport + _icrc(network, (1, 2, 3, 7, 46, 47), transport)


def roce_v1(transport: bytes) -> bytes:
    network = _grh(len(transport) + 4, 0x1B)
    return network + transport + _icrc(network, (1, 2, 3, 7), transport)


def infiniband(transport: bytes) -> bytes:
    lrh = struct.pack(">BBHHH", 0xF0, 2, 7, (12 + len(transport)) // 4, 3)
    packet = lrh + transport + _icrc(lrh, (), transport, lrh=b"")
    crc = 0xFFFF
    for byte in packet:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0xD008 if crc & 1 else 0)
    return packet + struct.pack("<H", crc ^ 0xFFFF)


def offloaded(transports: Iterable[bytes]) -> bytes:
    """One datagram, as a capture sees it before UDP segmentation."""
    payload = b"".join(ipv4(each, identification=i)[28:] for i, each in enumerate(transports))
    return ipv4_headers(len(payload)) + payload


def ethernet(packet: bytes, ethertype: int = IPV4, vlans: Iterable[tuple[int, int]] = ()) -> bytes:
    tags = b"".join(struct.pack(">HH", kind, vlan) for kind, vlan in vlans)
    return bytes(12) + tags + struct.pack(">H", ethertype) + packet


def erf(packet: bytes, kind: int = 21) -> bytes:
    padded = packet + bytes(-len(packet) % 8)
    return bytes(8) + struct.pack(">BBHHH", kind, 4, 16 + len(padded), 0, len(packet)) + padded


def pcap(
    records: Iterable[bytes],
    link_type: int = RAW,
    order: str = "<",
    nanoseconds: bool = False,
    snap: int = 262144,
) -> bytes:
    magic = 0xA1B23C4D if nanoseconds else 0xA1B2C3D4
    header = struct.pack(order + "IHHIIII", magic, 2, 4, 0, 0, snap, link_type)
    return header + b"".join(
        struct.pack(order + "IIII", SECONDS, 5, len(record[:snap]), len(record)) + record[:snap]
        for record in records
    )


def pcapng(records: Iterable[tuple[int, bytes]], order: str = "<") -> bytes:
    """Each of `records` is a link type and its bytes, and gets an interface of its own."""

    def block(kind: int, layout: str, *numbers: int, data: bytes = b"") -> bytes:
        body = struct.pack(order + layout, *numbers) + data + bytes(-len(data) % 4)
        length = struct.pack(order + "I", len(body) + 12)
        return struct.pack(order + "I", kind) + length + body + length

    blocks = [block(0x0A0D0D0A, "IHHq", 0x1A2B3C4D, 1, 0, -1)]
    for index, (link_type, data) in enumerate(records):
        blocks.append(block(1, "HHIHH", link_type, 0, 0, 9, 1, data=b"\x09"))
        time = divmod(SECONDS * 10**9 + 5, 2**32)
        blocks.append(block(6, "5I", index, *time, len(data), len(data), data=data))
    return b"".join(blocks)
