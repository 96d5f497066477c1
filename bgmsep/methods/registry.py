"""Find methods, built-in and third-party alike, in the `bgmsep.methods` entry-point group."""

from functools import cache
from importlib.metadata import EntryPoints, entry_points

from bgmsep.errors import BgmsepError, InputError
from bgmsep.methods.interface import Method


@cache
def _declared() -> EntryPoints:
    return entry_points(group="bgmsep.methods")


def method_names() -> list[str]:
    """The installed methods, without importing any."""
    return sorted(_declared().names)


@cache
def load_method(name: str) -> Method:
    entries = {entry.value: entry for entry in _declared().select(name=name)}
    if not entries:
        raise InputError(f"no method is called {name!r}; use one of {', '.join(method_names())}")
    if len(entries) > 1:
        raise BgmsepError(f"the method {name!r} is declared by both {' and '.join(entries)}; uninstall one")
    try:
        return entries.popitem()[1].load()
    except (ImportError, AttributeError) as error:
        raise BgmsepError(f"the method {name!r} cannot be loaded ({error}); reinstall its package") from error
