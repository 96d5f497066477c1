"""avel.toml: where the data is, and how to encode it and train on it."""

import json
import tomllib
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any, get_type_hints

from bgmsep import InputError

FORMAT_VERSION = 1
RECIPES = ("original", "shorter-centre", "shorter-random", "longer", "inception")
_CHOICES = {
    "kind": ("csv", "ave-pm", "ave"),
    "recipe": RECIPES,
    "supervision": ("full", "weak"),
    "precision": ("auto", "float32", "bfloat16"),
    "device": ("auto", "cpu", "cuda"),
}
PATH_KEYS = (
    "annotations",
    "videos",
    "music_free_audio",
    "features",
    "audio_weights",
    "visual_weights",
    "bank",
    "weights",
)
# For `template`: encoders that need no download, and a short schedule.
QUICK = {"audio": "log-mel", "visual": "colours", "size": 32, "frames_per_second": 2, "seeds": 2, "epochs": 6}
_MAY_BE_ZERO = ("epochs", "batch_size", "learning_rate", "audio_layer", "strength")


@dataclass(frozen=True)
class Data:
    kind: str = "csv"
    annotations: str = "clips.csv"
    videos: str = "videos"
    music_free_audio: str = ""
    features: str = ""
    musical_classes: list = field(default_factory=list)
    note: str = ""


@dataclass(frozen=True)
class Encoders:
    audio: str = "vggish"
    audio_weights: str = ""
    audio_layer: int = 0
    visual: str = "vgg19"
    visual_weights: str = ""
    recipe: str = "shorter-centre"
    size: int = 224
    frames_per_second: int = 16
    draws: int = 4


@dataclass(frozen=True)
class Cleaning:
    bank: str = ""
    strength: float = 1.0


@dataclass(frozen=True)
class Training:
    models: list = field(default_factory=lambda: ["aveln", "cpsp", "cmbs"])
    seeds: int = 5
    supervision: str = "full"
    epochs: int = 0  # 0, here and below, means each model's own
    batch_size: int = 0
    learning_rate: float = 0.0
    precision: str = "auto"
    device: str = "auto"


@dataclass(frozen=True)
class Config:
    path: Path
    data: Data
    encoders: Encoders
    cleaning: Cleaning
    training: Training
    models: dict[str, dict[str, Any]]  # each model's options

    @property
    def work(self) -> Path:
        """Caches, checkpoints and results."""
        return self.path.parent / "avel-work"

    @classmethod
    def load(cls, path: Path) -> "Config":
        tables = read_toml(path, if_missing="write one with `avel init`, or name one with --config")
        kinds = {"data": Data, "encoders": Encoders, "cleaning": Cleaning, "training": Training}
        options = tables.pop("models", {})
        if not isinstance(options, dict) or not all(isinstance(table, dict) for table in options.values()):
            raise InputError(f"{path}: list models under [training], and give their options as [models.NAME]")
        for name, table in tables.items():
            if name not in kinds or not isinstance(table, dict):
                raise InputError(f"{path} has no section [{name}]; use {', '.join(kinds)} or models.NAME")
        sections: dict[str, Any] = {
            name: _section(path, name, kind, tables.get(name, {})) for name, kind in kinds.items()
        }
        return cls(path, models={name: _anchored(path, table) for name, table in options.items()}, **sections)

    def with_training(self, **changes: Any) -> "Config":
        """Empty changes keep the file's values."""
        return replace(self, training=replace(self.training, **{key: new for key, new in changes.items() if new}))


def read_toml(path: Path, *, if_missing: str) -> dict[str, Any]:
    try:
        tables = tomllib.loads(path.read_text("utf-8-sig"))
    except FileNotFoundError as error:
        raise InputError(f"there is no {path}; {if_missing}") from error
    except IsADirectoryError as error:
        raise InputError(f"{path} is a folder; name the TOML file in it") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct it") from error
    if (version := tables.pop("format", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InputError(f"{path} is of format {version!r}, and this avel reads {FORMAT_VERSION}; upgrade avel")
    return tables


def _section(path: Path, name: str, kind: Any, table: dict[str, Any]) -> Any:
    types = get_type_hints(kind)
    for key, value in table.items():
        where = f"{path}: {name}.{key}"
        if key not in types:
            raise InputError(f"{where} is not a setting; use one of {', '.join(types)}")
        if type(value) is not types[key] and (type(value), types[key]) != (int, float):
            raise InputError(f"{where} is {value!r}; it must be of type {types[key].__name__}")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise InputError(f"{where} is {value!r}; use one of {', '.join(_CHOICES[key])}")
        if isinstance(value, int | float) and not (value > 0 or (value == 0 and key in _MAY_BE_ZERO)):
            raise InputError(f"{where} is {value}; it must be above 0")
    section = kind(**table)
    return kind(**_anchored(path, {f.name: getattr(section, f.name) for f in fields(section)}))


def _anchored(path: Path, table: dict[str, Any]) -> dict[str, Any]:
    """Paths count from the file's own folder."""
    return {
        key: str(path.absolute().parent / Path(str(value)).expanduser()) if key in PATH_KEYS and value else value
        for key, value in table.items()
    }


def without_folders(value: str) -> str:
    """An absolute path, alone or after a plugin's name, cut to its last part for a file that is to be passed on."""
    plugin, colon, rest = value.partition(":")
    if Path(value).is_absolute():
        return Path(value).name
    return f"{plugin}{colon}{Path(rest).name}" if Path(rest).is_absolute() else value


def template(**changes: Any) -> str:
    """A commented avel.toml, with the paper's settings except for `changes`."""
    values = {f.name: getattr(s, f.name) for s in (Data(), Encoders(), Cleaning(), Training()) for f in fields(s)}
    text = Path(__file__).with_name("template.toml").read_text("utf-8")
    return text.format(**{key: json.dumps(value, ensure_ascii=False) for key, value in (values | changes).items()})
