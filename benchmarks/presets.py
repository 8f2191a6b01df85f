"""Which runs to make, chosen from presets.toml."""

import tomllib
from dataclasses import dataclass
from pathlib import Path

PRESETS = tomllib.loads(Path(__file__).with_name("presets.toml").read_text())


@dataclass
class Entry:
    """One tool on one workload. Its fields are described in presets.toml."""

    workload: str
    name: str
    settings: dict
    default: bool
    league: str
    against: list
    rounds: int

    @property
    def ours(self):
        return self.settings["adapter"].startswith("paceline")


def entries(workload):
    shared = {key: value for key, value in PRESETS[workload].items() if not isinstance(value, dict)}
    for name, own in PRESETS[workload].items():
        if name not in shared:
            settings = shared | own
            yield Entry(
                workload,
                name,
                settings,
                default=settings.pop("default", False),
                league=settings.pop("league", "peers"),
                against=settings.pop("against", ["peers"]),
                rounds=settings.pop("rounds", 3),
            )


def choose(workloads, peers):
    """Take the default entries, or those whose name begins with one of `peers`. "=name" is that entry alone."""
    if unknown := set(workloads) - set(PRESETS):
        raise ValueError(f"no such workload: {', '.join(sorted(unknown))}; there are {', '.join(PRESETS)}")
    workloads = workloads or [name for name in PRESETS if any(entry.default for entry in entries(name))]
    candidates = [entry for workload in workloads for entry in entries(workload)]
    if not peers:
        with_defaults = {entry.workload for entry in candidates if entry.default}
        return [entry for entry in candidates if entry.default or entry.workload not in with_defaults]

    def matches(entry, peer):
        return peer in ("all", f"={entry.name}") or entry.name.startswith(peer)

    if unknown := [peer for peer in peers if not any(matches(entry, peer) for entry in candidates)]:
        raise ValueError(f"no such peer in these workloads: {', '.join(unknown)}")
    return [entry for entry in candidates if any(matches(entry, peer) for peer in peers)]
