"""Imports run one way, and avel uses only bgmsep's public names."""

import ast
import importlib
from pathlib import Path

import pytest

# Each may import only itself and those after it.
BGMSEP = [
    "__main__", "cli", "ui", "web", "batch", "report", "pipeline", "methods", "tracks", "bank", "models", "media",
    "synthetic", "dsp", "backend", "support", "errors",
]  # fmt: skip
AVEL = [
    "__main__", "cli", "demo", "studies", "annotate", "evaluation", "training", "models", "encoders", "data", "config",
]  # fmt: skip


@pytest.mark.parametrize(("name", "layers"), [("bgmsep", BGMSEP), ("avel", AVEL)])
def test_each_layer_imports_only_those_below(name, layers):
    package = Path(__file__).parents[1] / name
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = layers.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                for alias in node.names:
                    top, layer, *_ = f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".").split(".")
                    assert (name, top) != ("bgmsep", "avel"), path
                    assert top != name or layer not in layers[:own], f"{path} imports {layer}"


PUBLIC = ["bgmsep", *(f"bgmsep.{name}" for name in ("cli", "media", "methods", "support", "synthetic", "web"))]


@pytest.mark.parametrize("folder", ["avel", "bgmsep/ui"])
def test_avel_and_the_page_use_only_public_names(folder):
    public = {f"{module}.{name}" for module in PUBLIC for name in importlib.import_module(module).__all__}
    used = set()
    for path in (Path(__file__).parents[1] / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                used |= {f"{node.module}.{alias.name}" for alias in node.names}
            elif isinstance(node, ast.Import):
                used |= {alias.name for alias in node.names}
            elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in ("bgmsep", "bgmsep.media", "media"):
                used.add("bgmsep." + ast.unparse(node).removeprefix("bgmsep."))
    used = {name for name in used if name.startswith("bgmsep.") and not name.startswith(folder.replace("/", "."))}
    assert used
    assert sorted(used - public - {*PUBLIC, "bgmsep.__version__"}) == []
