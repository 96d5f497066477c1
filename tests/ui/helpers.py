import shlex
from pathlib import Path

from tests.helpers import packets, run


def assert_the_command_writes_the_same(command, source):
    """As the export that lies under its output's name."""
    words = shlex.split(command)
    output = Path(words[words.index("-o") + 1])
    exported = output.rename("exported.mp4")
    result = run(*words[1:])
    assert result.returncode == 0, result.stderr
    assert packets(exported, audio=0) == packets(output, audio=0) != packets(source, audio=0)
    assert packets(exported, video=0) == packets(source, video=0)
    return exported
