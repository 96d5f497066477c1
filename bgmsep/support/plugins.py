"""Find plugins, built-in and third-party alike, through entry points."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from bgmsep.errors import BgmsepError, InputError


@cache
def _declared(group: str) -> EntryPoints:
    return entry_points(group=group)


def plugin_names(group: str) -> list[str]:
    """The installed plugins, without importing any."""
    return sorted(_declared(group).names)


@cache
def load_plugin(group: str, name: str) -> Any:
    kind = group.rpartition(".")[2].removesuffix("s").replace("_", " ")
    entries = {entry.value: entry for entry in _declared(group).select(name=name)}
    if not entries:
        raise InputError(f"no {kind} is called {name!r}; use one of {', '.join(plugin_names(group))}")
    if len(entries) > 1:
        raise BgmsepError(f"the {kind} {name!r} is declared by both {' and '.join(entries)}; uninstall one")
    try:
        return entries.popitem()[1].load()
    except (ImportError, AttributeError) as error:
        raise BgmsepError(f"the {kind} {name!r} cannot be loaded ({error}); reinstall its package") from error
