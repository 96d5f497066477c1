"""A checkpoint names the banks and weights that it needs without their folders, so that it can be passed on."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from avel.config import PATH_KEYS, Config, without_folders
from bgmsep import InputError

_SECTIONS = ("options", "encoders", "cleaning")  # of a description; each mirrors a table of avel.toml


def portable(description: dict[str, Any]) -> dict[str, Any]:
    sections = (name for name in _SECTIONS if description[name])
    return description | {name: {k: _portable(value) for k, value in description[name].items()} for name in sections}


def located(description: dict[str, Any], checkpoint: Path, config: Config | None) -> dict[str, Any]:
    """With whole paths again: from `config`, its own project or the one here; else beside it, or in avel's cache."""
    run = checkpoint.resolve().parent
    work = run.parent.parent
    configs = [config] if config else []
    for project in (work.parent, Path()):
        with suppress(InputError):  # a checkpoint that was passed on has no project around it
            configs.append(Config.load(project / "avel.toml"))
    folders = [run, work / "audio", *(known.work.absolute() / "audio" for known in configs)]
    tables = [asdict(known) | {"options": known.models.get(description["model"], {})} for known in configs]

    def locate(section: str, key: str, value: Any) -> Any:
        for configured in (table[section].get(key) for table in tables):
            if isinstance(configured, str) and without_folders(configured) == value:
                return configured
        if key not in PATH_KEYS or not value or Path(value).is_absolute():  # as older checkpoints have them
            return value
        for folder in folders:
            if (folder / value).exists():
                return str(folder / value)
        raise InputError(f"{checkpoint} needs {value}; put that file beside it, or set {key} to it in avel.toml")

    sections = (name for name in _SECTIONS if description[name])
    return description | {name: {k: locate(name, k, v) for k, v in description[name].items()} for name in sections}


def _portable(value: Any) -> Any:
    return without_folders(value) if isinstance(value, str) else value
