"""Writing the cleaned file in the background, with progress, until it is done or cancelled."""

import os
import tempfile
import threading
from concurrent.futures import CancelledError
from pathlib import Path
from typing import Any

from bgmsep import BgmsepError, InputError, clean_file
from bgmsep.support import check_outputs


class Export:
    def __init__(self, source: Path, output: Path, options: dict[str, Any], *, replace: bool) -> None:
        self.output, self.state, self.share, self.message = output, "running", 0.0, ""
        self._is_cancelled = False
        self._thread = threading.Thread(target=self._run, args=(source, options, replace))
        self._thread.start()

    def cancel(self) -> None:
        """Returns once it has stopped, and has removed what it wrote."""
        self._is_cancelled = True
        self._thread.join()

    def _advance(self, done_s: float, total_s: float) -> None:
        if self._is_cancelled:
            raise CancelledError
        self.share = min(done_s / total_s, 1) if total_s else 0

    def _run(self, source: Path, options: dict[str, Any], replace: bool) -> None:
        state, self.message = "failed", "it failed unexpectedly; the terminal has the details"
        try:
            self.message, state = self._write(source, options, replace), "done"
        except CancelledError:
            state = "cancelled"
        except BgmsepError as error:
            self.message = str(error)
        except OSError as error:
            self.message = f"cannot write {self.output}: {error.strerror}; start `bgmsep ui` with -o and another folder"
        finally:
            self.state = state

    def _write(self, source: Path, options: dict[str, Any], replace: bool) -> str:
        """In a folder of its own, so that a result that is refused replaces nothing. Gives the notes on it."""
        self.output.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".bgmsep-", dir=self.output.parent) as folder:
            try:
                cleaned = clean_file(source, Path(folder, self.output.name), progress=self._advance, **options)
            except BgmsepError as error:
                raise InputError(str(error).replace(os.path.join(Path(folder), ""), "")) from error
            if options["reference"] and not options["all_music"] and not cleaned.findings.tracks:
                raise InputError(
                    "the song was not heard, so nothing was written; give the very recording that plays, "
                    'or tick "Also remove other music"'
                )
            self._advance(1, 1)
            check_outputs([self.output], overwrite=replace)  # again, as a long file takes a while
            cleaned.output.replace(self.output)
        return "; ".join(cleaned.findings.notes)
