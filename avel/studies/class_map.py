"""Which class of a landscape dataset stands for which class of a portrait one."""

import difflib
import json
from dataclasses import dataclass
from pathlib import Path

from avel.config import FORMAT_VERSION, read_toml
from avel.studies.selection import Selection
from bgmsep import InputError
from bgmsep.support import name_key

INFERRED = Path(__file__).with_name("ave-to-ave-pm.toml")


@dataclass(frozen=True)
class ClassMap:
    pairs: list[tuple[str, str]]
    note: str
    text: str  # as a file to edit

    @classmethod
    def between(cls, landscape: Selection, portrait: Selection, path: Path | None) -> "ClassMap":
        """From `path`; or else the inferred map for AVE and AVE-PM, and equal names for other datasets."""
        published = landscape.published, portrait.published
        if published == ("ave-pm", "ave"):
            raise InputError("AVE-PM is the portrait dataset; name AVE's avel.toml first")
        if path or published == ("ave", "ave-pm"):
            return cls._read(path or INFERRED, landscape, portrait)
        names = [name for name in landscape.dataset.classes if name in portrait.dataset.classes]
        if len(names) < 2:
            raise InputError(
                f"{landscape.config.path} and {portrait.config.path} share under two class names; give --class-map, "
                'a TOML file with lines of "landscape class" = "portrait class" under [classes]'
            )
        quoted = [json.dumps(name, ensure_ascii=False) for name in names]
        head = ["# A landscape class, then its portrait partner.", f"format = {FORMAT_VERSION}", "", "[classes]"]
        return cls([(name, name) for name in names], "", "\n".join([*head, *(f"{q} = {q}" for q in quoted), ""]))

    @classmethod
    def _read(cls, path: Path, landscape: Selection, portrait: Selection) -> "ClassMap":
        tables = read_toml(path, if_missing="check the path, or leave out --class-map")
        note, classes = tables.pop("note", ""), tables.pop("classes", None)
        if tables or not isinstance(note, str) or not isinstance(classes, dict) or len(classes) < 2:
            raise InputError(f'{path} must hold two or more lines of "landscape" = "portrait" under [classes]')
        pairs = [(_spelled(path, left, landscape), _spelled(path, right, portrait)) for left, right in classes.items()]
        for names in zip(*pairs, strict=True):
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"{path} pairs {twice[0]!r} twice; a class has one partner, so keep one line")
        return cls(pairs, note, path.read_text("utf-8-sig"))


def _spelled(path: Path, name: object, selection: Selection) -> str:
    """The class as the dataset spells it."""
    known = {name_key(own): own for own in selection.dataset.classes}
    if found := known.get(name_key(str(name).strip())):
        return found
    nearest = difflib.get_close_matches(str(name), list(known.values()), 1, 0)[0]
    raise InputError(f"{path} names {name!r}, which is no class of {selection.config.path}; the nearest is {nearest!r}")
