"""Imports run one way."""

import ast
from pathlib import Path

import bgmsep

# Each may import only itself and those after it.
LAYERS = [
    "__main__", "cli", "parity", "batch", "report", "separation", "methods", "tracks", "bank", "prior", "annotations",
    "media", "devices", "dsp", "scene", "findings", "times", "files", "plugins", "progress", "errors",
]  # fmt: skip


def test_each_layer_imports_only_those_below():
    package = Path(bgmsep.__file__).parent
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = LAYERS.index(path.relative_to(package).parts[0].removesuffix(".py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                for alias in node.names:
                    top, layer, *_ = f"{getattr(node, 'module', '')}.{alias.name}.".lstrip(".").split(".")
                    assert top != "avel", path
                    assert top != "bgmsep" or layer not in LAYERS[:own], f"{path} imports {layer}"
