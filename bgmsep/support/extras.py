"""Features that need an optional extra."""

import importlib.util

from bgmsep.errors import BgmsepError


def require_extra(extra: str, feature: str, *modules: str) -> None:
    """Raise an error that names the `extra` unless all these `modules` are installed."""
    if missing := [module for module in modules if not importlib.util.find_spec(module)]:
        raise BgmsepError(
            f'{feature} needs {" and ".join(missing)}; in the project\'s folder, run: pip install ".[{extra}]"'
        )
