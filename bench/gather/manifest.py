"""What sources.toml says: where each recording comes from, who made it, and the group it joins."""

import hashlib
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

MANIFEST = Path(__file__).with_name("sources.toml")
KINDS = ("events", "speech", "singing", "songs", "music", "instruments", "rooms")


class GatherError(Exception):
    """A source cannot be read as the manifest describes it."""


@dataclass(frozen=True)
class Rule:
    kind: str
    group: str
    pattern: re.Pattern[str]


@dataclass(frozen=True)
class Source:
    """A git repository at a commit, or a Debian package at a version."""

    title: str
    authors: str
    licence: str
    rules: tuple[Rule, ...]
    repository: str = ""
    commit: str = ""
    package: str = ""
    version: str = ""
    exclude: str = ""
    files_per_group: int | None = None

    @property
    def name(self) -> str:
        return self.package or "/".join(self.repository.removesuffix(".git").split("/")[-2:])

    @property
    def kinds(self) -> list[str]:
        return [kind for kind in KINDS if any(rule.kind == kind for rule in self.rules)]

    def select(self, paths: Iterable[str]) -> dict[str, list[str]]:
        """Sort paths into "kind/group" folders. A path goes to the first rule that matches it."""
        groups = defaultdict(list)
        idle = set(self.rules)
        for path in sorted(paths, key=digest):  # so that a capped group is an even, repeatable draw
            if self.exclude and _compile(self.exclude).search(f"/{path}"):
                continue
            for rule in self.rules:
                if match := rule.pattern.search(f"/{path}"):
                    part = match.groupdict().get("group")
                    groups[f"{rule.kind}/{rule.group}" + (f"-{slug(part)}" if part else "")].append(path)
                    idle.discard(rule)
                    break
        if idle:
            names = ", ".join(sorted(f"{rule.kind}.{rule.group}" for rule in idle))
            raise GatherError(f"{self.name} has no files for {names}; correct the pattern in the manifest")
        return {group: members[: self.files_per_group] for group, members in groups.items()}


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def slug(text: str) -> str:
    return re.sub(r"\W+", "-", text.lower()).strip("-")


def load(manifest: Path = MANIFEST) -> list[Source]:
    sources = []
    for entry in tomllib.loads(manifest.read_text(encoding="utf-8"))["source"]:
        rules = tuple(
            Rule(kind, group, _compile(pattern))
            for kind in entry
            if kind in KINDS
            for group, pattern in entry[kind].items()
        )
        source = Source(rules=rules, **{key: value for key, value in entry.items() if key not in KINDS})
        if not (source.version if source.package else re.fullmatch("[0-9a-f]{40}", source.commit)):
            raise GatherError(f"{source.title} is not pinned; give a package and version, or a full commit hash")
        sources.append(source)
    return sources


def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.VERBOSE if "\n" in pattern else 0)
