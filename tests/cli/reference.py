"""What the product offers today: its commands, flags, variables and fault rules."""

import functools
import re

import support


@functools.cache
def helps() -> dict[str, str]:
    """The help of each command."""
    overview = support.verbfab("--help").check().stdout
    names = re.findall(r"^  ([a-z][a-z-]*) ", overview, re.MULTILINE)
    assert "run" in names, overview
    return {name: support.verbfab(name, "--help").check().stdout for name in names}


def flags(help_text: str) -> list[str]:
    return re.findall(r"^  (--[a-z-]+)", help_text, re.MULTILINE)


def variables() -> set[str]:
    sources = "".join(path.read_text() for path in (support.SOURCE / "src").rglob("*.[ch]"))
    return set(re.findall(r'"(VERBFAB_[A-Z_]+)"', sources))


def _offered_after(rule: str) -> list[str]:
    refusal = support.run_private("true", options=("--fault", rule)).stderr
    return refusal.rpartition(" are ")[2].strip().split(", ")


def fault_keys() -> dict[str, list[str]]:
    """The keys of each fault action."""
    return {action: _offered_after(f"{action} none=1") for action in _offered_after("none")}
