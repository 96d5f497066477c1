"""Reading examples out of the manual, and running them."""

import os
import re
import shlex
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ENVIRONMENT = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE)


def scripts(page):
    """Each `console` block, without its prompts."""
    return [re.sub(r"(?m)^\$ ", "", block) for block in blocks(page, "console")]


def commands(page):
    """The words of each line of those."""
    return [shlex.split(line, comments=True) for script in scripts(page) for line in script.splitlines()]
