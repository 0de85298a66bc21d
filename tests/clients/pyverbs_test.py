"""rdma-core's own Python suite passes, and skips only what SKIPS explains."""

import fnmatch
import functools
import gzip
import re
import sys
from pathlib import Path
from typing import NamedTuple

import support

SUITE = "usr/share/doc/rdma-core/tests"
VENDORS = ("test_mlx5", "test_efa", "test_cuda")
HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages")


class Skip(NamedTuple):
    reason: str
    message: str  # a regular expression for what the suite says
    tests: str  # patterns for module.test, without the two "test_" prefixes


SKIPS = (
    Skip("the rxe provider has no XRC", "Create XRCD", "*.*xrc*"),
    Skip(
        "the rxe provider has no device memory",
        "Device memory",
        "device.*_dm device.*_dm_* device.dm_* mr.*_dm_* mr.dm_*",
    ),
    Skip("the rxe provider cannot register a dma-buf", "dma-?buf|/dev/dri", "mr.dmabuf_*"),
    Skip("the rxe provider cannot register again", "Rereg MR", "mr.mr_rereg_*"),
    Skip(
        "the rxe provider has ibv_advise_mr only in later versions", "Advise MR", "odp.*prefetch*"
    ),
    Skip(
        "the rxe provider has no parent domains", "Parent Domain|[Hh]uge pages", "parent_domain.*"
    ),
    Skip("the rxe provider cannot import a device", "Importing a device", "shared_pd.*"),
    Skip("the rxe provider has no tag matching", "Extended CQ", "tag_matching.*"),
    Skip(
        "the rxe provider has no flow steering, without which a raw packet QP receives nothing",
        "QP type 8|Raw Packet QP|by root",
        "flow.* rss_traffic.* qp.*_raw_qp*_attr qp.query_raw_qp",
    ),
)
MLX5_SKIPS = (
    Skip(
        "raw Ethernet and flow steering are not offered",
        "QP type 8|Raw Packet QP|by root|switchdev|reformat|[Ee]thernet",
        "flow.* rss_traffic.* qp.*_raw_qp*_attr qp.query_raw_qp mlx5_dr.* mlx5_flow.* "
        "mlx5_timestamp.*_raw_* mlx5_lag_affinity.raw_*",
    ),
    Skip("crypto is not offered", "Crypto", "mlx5_crypto.*"),
    Skip("signatures are not offered", "not supported", "mlx5_mkey.mkey_sig_*"),
    Skip("tag matching is not offered", "Tag matching", "tag_matching.*"),
    Skip(
        "rate limits and scheduling are not offered",
        "pacing|schedule elements",
        "mlx5_pp.* mlx5_sched.*",
    ),
    Skip("ports are not bonded", "LAG affinity", "mlx5_lag_affinity.*"),
    Skip("there is no congestion control to share", "Mapping AH", "mlx5_dc.dc_ah_to_qp_mapping"),
    Skip("device memory has no atomic addresses", "MEMIC atomic", "mlx5_dm_ops.*"),
    Skip("a ConnectX-6 has no DCI streams", "DCI caps", "mlx5_dc.*_stream*"),
    Skip("a ConnectX-6 has no engine for copies", "Mlx5DV QP", "mlx5_dma_memcpy.*"),
    Skip("a ConnectX-6 emulates no virtio", "VAR", "mlx5_var.*"),
    Skip("the mlx5 provider has no atomic writes", "Extended QP", "qpex.*_atomic_write"),
    Skip("VFIO needs a real PCI function", "PCI device", "mlx5_vfio.*"),
    Skip("the suite wants a GPU", "CUDA|dmabuf|/dev/dri", "mlx5_cuda_umem.* mr.dmabuf_*"),
)
NO_HUGE_PAGES = Skip(
    "this machine has reserved no huge pages", "[Hh]uge pages", "odp.*_huge_* *.huge_page_*"
)


@functools.cache
def unpack_suite(vendor) -> Path:
    """Debian compresses the larger files."""
    folder = support.scratch_dir() / "tests"
    folder.mkdir()
    for source in (support.unpacked() / SUITE).iterdir():
        if not source.name.startswith(VENDORS) or source.name.startswith(f"test_{vendor}"):
            data = source.read_bytes()
            plain = gzip.decompress(data) if source.suffix == ".gz" else data
            (folder / source.name.removesuffix(".gz")).write_bytes(plain)
    return folder


def skip_messages(log: str) -> dict[str, str | None]:
    """Every test in unittest's verbose log, with its message if it was skipped."""
    _, *fields = re.split(r"^test_(\w+) \(tests\.test_(\w+)\..*?\)", log, flags=re.MULTILINE)
    messages = {}
    for test, module, rest in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        skipped = re.search(r"\bskipped (['\"].*)", rest)
        messages[f"{module}.{test}"] = skipped[1] if skipped else None
    return messages


def run_suite(fabric, device, gid_index):
    support.require("ip")
    command = [sys.executable, unpack_suite(device.partition("_")[0]) / "run_tests.py", "-v"]
    command += ["--dev", device, "--gid", gid_index]
    packages = support.unpacked() / "usr/lib/python3/dist-packages"
    return fabric.run(*command, env={"PYTHONPATH": str(packages)}, timeout=300)


class DefaultAdapter(support.FabricTestCase):
    """A subclass runs the suite with other fabric options, another device or other skips."""

    device = "rxe0"
    gid_index = 1
    least_passed = 96
    skips: tuple[Skip, ...] = SKIPS

    def expected_skip(self, test):
        has_huge_pages = HUGE_PAGES.exists() and int(HUGE_PAGES.read_text())
        for skip in self.skips if has_huge_pages else (*self.skips, NO_HUGE_PAGES):
            if any(fnmatch.fnmatch(test, pattern) for pattern in skip.tests.split()):
                return skip
        return None

    def test_none_fails_and_each_skip_has_its_reason(self):
        log = run_suite(self.fabric, self.device, self.gid_index).check().stderr
        messages = skip_messages(log)

        self.assertIn(f"\nRan {len(messages)} tests in ", log)
        for test, message in messages.items():
            with self.subTest(test):
                if skip := self.expected_skip(test):
                    self.assertRegex(message or "it passed", skip.message, skip.reason)
                else:
                    self.assertIsNone(message)
        self.assertGreaterEqual(list(messages.values()).count(None), self.least_passed)


class SharedMemory(DefaultAdapter):
    fabric_options = ("--share-memory",)


@support.long
class Packets(DefaultAdapter):
    fabric_options = support.PACKET_PATH


class Mlx5(DefaultAdapter):
    fabric_options: tuple[str, ...] = ("--adapter", "mlx5")
    device = "mlx5_0"
    gid_index = 3
    least_passed = 150
    skips: tuple[Skip, ...] = MLX5_SKIPS


@support.long
class Mlx5Packets(Mlx5):
    fabric_options = ("--adapter", "mlx5", *support.SERVICE_PATH)


@support.long
class Mlx5OnInfiniBand(Mlx5):
    fabric_options = ("--adapter", "mlx5", "--link-layer", "ib")
    gid_index = 0
    skips = (
        *MLX5_SKIPS,
        Skip("the port is InfiniBand", "RoCE|UDP sport", "addr.create_ah_roce mlx5_udp_sport.*"),
    )


@support.long
class Hns(support.FabricTestCase):
    fabric_options = ("--adapter", "hns")

    def test_only_binds_that_the_provider_itself_refuses_fail(self):
        log = run_suite(self.fabric, "hns_0", 1).stderr
        failed = set(re.findall(r"^(?:ERROR|FAIL): test_(\w+)", log, flags=re.MULTILINE))
        self.assertEqual(failed, {"mw_type1", "invalidate_mw_type1"}, log)
        self.assertEqual(log.count("Failed to Bind MW. Errno: 22"), len(failed))
        passed = [test for test, skipped in skip_messages(log).items() if not skipped]
        self.assertGreaterEqual(len(passed), 80)
        self.assertTrue(fnmatch.filter(passed, "mr.mr_rereg_*"))


if __name__ == "__main__":
    support.main()
