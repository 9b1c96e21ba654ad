"""Installed packages whose requirements are not met by a library that Tracegrade uses too."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import Distribution

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion


@dataclass(frozen=True, slots=True)
class Conflict:
    package: str
    version: str
    requirement: str
    installed: str


def find_conflicts(distributions: Iterable[Distribution]) -> list[Conflict]:
    installed: dict[str, Distribution] = {}
    for each in distributions:
        installed.setdefault(canonicalize_name(each.name or ""), each)  # the first on the path is the one imported
    shared = _needed_by("tracegrade", installed)
    conflicts = []
    for name, distribution in sorted(installed.items()):
        for requirement in _requirements(distribution):
            needed = canonicalize_name(requirement.name)
            if needed in shared:
                found = installed[needed].version
                with suppress(InvalidVersion):
                    if not requirement.specifier.contains(found, prereleases=True):
                        conflicts.append(
                            Conflict(name, distribution.version, f"{needed}{requirement.specifier}", found)
                        )
    return conflicts


def mending_command(conflicts: Iterable[Conflict]) -> str:
    """Named together, the packages make pip look for versions of the shared libraries that suit them all."""
    pins = dict.fromkeys(f"{each.package}=={each.version}" for each in conflicts if each.package != "tracegrade")
    return " ".join(("pip install tracegrade", *pins))


def _needed_by(name: str, installed: dict[str, Distribution]) -> set[str]:
    needed: set[str] = set()
    waiting = [name]
    while waiting:
        if (current := waiting.pop()) in installed and current not in needed:
            needed.add(current)
            waiting += [canonicalize_name(each.name) for each in _requirements(installed[current])]
    return needed


def _requirements(distribution: Distribution) -> Iterator[Requirement]:
    """Those that apply here. Which extras were asked for is not recorded anywhere."""
    for text in distribution.requires or ():
        with suppress(InvalidRequirement):
            requirement = Requirement(text)
            if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
                yield requirement
