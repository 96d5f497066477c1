"""All that one run of `bgmsep ui` holds: the opened files, their previews, and their exports."""

import itertools
import os
import threading
from pathlib import Path

from bgmsep import InputError, Job, Options
from bgmsep.support import check_outputs
from bgmsep.ui.edits import Edits
from bgmsep.ui.export import Export
from bgmsep.ui.opened import Opened, OpenedFiles, checked_name
from bgmsep.ui.preview import Preview

_MOST_PREVIEWS = 2  # each holds its decoded sound on disk


class Workspace:
    """Exports go to `folder`; by default beside the file, or to the current folder for a dropped one."""

    def __init__(self, scratch: Path, folder: Path | None = None) -> None:
        self.scratch, self._folder, self.files = scratch, folder, OpenedFiles(scratch)
        self.exports: dict[str, Export] = {}  # each file's latest
        self._previews: dict[str, Preview] = {}  # the one that was used last is last
        self._opening, self._exporting = threading.Lock(), threading.Lock()

    def preview(self, source: Opened) -> Preview:
        with self._opening:
            preview = self._previews.pop(source.key, None) or Preview(source, self.files, self.scratch)
            self._previews[source.key] = preview
            for key in list(self._previews)[:-_MOST_PREVIEWS]:
                self._previews.pop(key).decoded.close()
            return preview

    def output(self, source: Opened, name: str) -> Path:
        return (self._folder or source.shown.parent) / checked_name(name)

    def unused_name(self, source: Opened, name: str = "") -> str:
        """`name`, or the usual one for a cleaned file; with a number if that is taken."""
        path = Path(name) if name else Job.named(source.path, None, Options()).output
        names = itertools.chain([path.name], (f"{path.stem}-{number}{path.suffix}" for number in itertools.count(2)))
        return next(name for name in names if not os.path.lexists(self.output(source, name)))

    def export(self, source: Opened, edits: Edits, name: str, *, replace: bool) -> None:
        """Start one, unless one of this file is under way. Raises FileExistsError where the user must be asked."""
        output, inputs = self.output(source, name), [source, *(self.files[key] for key in edits.songs)]
        # A dropped file's original may be in that very folder.
        if any(file.is_copy and file.path.name.casefold() == name.casefold() for file in inputs):
            raise InputError(f"{name} is the name of an input, and inputs are never replaced; choose another")
        check_outputs([output], [file.path for file in inputs], overwrite=True)
        with self._exporting:
            if source.key in self.exports and self.exports[source.key].state == "running":
                return
            if os.path.lexists(output) and not replace:
                raise FileExistsError(output)
            self.exports[source.key] = Export(source.path, output, edits.options(self.files), replace=replace)

    def close(self) -> None:
        for export in list(self.exports.values()):
            export.cancel()
        for preview in list(self._previews.values()):
            preview.decoded.close()
