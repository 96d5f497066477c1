"""Any stretch of a file's sound at once, though most formats can be decoded exactly only from their start."""

import math
import tempfile
import threading
from pathlib import Path

import numpy as np

from bgmsep import MediaError
from bgmsep.media import AudioStream
from bgmsep.ui.opened import check_length

_STORED = np.dtype(np.float16)  # good to 66 dB at any level, which is enough to listen to
_WAIT_WITHIN_S = 120  # a stretch further ahead of the decoder is read from the file


class Decoded:
    """Decodes into a nameless file in `folder`, on a thread of its own, as far as has been asked for."""

    def __init__(self, audio: AudioStream, folder: Path) -> None:
        self._audio, self._file = audio, tempfile.TemporaryFile(dir=folder)  # noqa: SIM115  # see close()
        self._samples, self._is_complete = 0, False
        self._wanted: float = 0
        self._failure: Exception | None = None
        self._condition = threading.Condition()
        self._thread = threading.Thread(target=self._decode, daemon=True)
        self._thread.start()

    def read(self, start: int, end: int) -> np.ndarray:
        """(channels, end - start), with silence past the sound's end."""
        rate, channels = self._audio.sample_rate, self._audio.channels
        if not self._is_complete and self._samples / rate + _WAIT_WITHIN_S < start / rate < self._audio.duration_s:
            sound = np.concatenate(list(self._audio.blocks(start / rate, end / rate)), axis=1, dtype=np.float32)
        else:
            with self._condition:
                self._wait_for(end)
                self._file.seek(start * channels * _STORED.itemsize)
                stored = self._file.read((end - start) * channels * _STORED.itemsize)
            sound = np.frombuffer(stored, _STORED).reshape(-1, channels).T.astype(np.float32, order="C")
        return np.pad(sound, ((0, 0), (0, end - start - sound.shape[1])))

    def ask_for(self, samples: float) -> None:
        with self._condition:
            self._wanted = max(self._wanted, samples)
            self._condition.notify_all()

    def length(self) -> int:
        """In samples, once all are decoded."""
        with self._condition:
            self._wait_for(math.inf)
            return self._samples

    def close(self) -> None:
        with self._condition:
            self._file.close()
            self._condition.notify_all()
        self._thread.join()

    def _wait_for(self, samples: float) -> None:
        self.ask_for(samples)
        self._condition.wait_for(lambda: self._samples >= samples or self._is_complete)
        if self._file.closed:
            raise MediaError("another file has been opened meanwhile; try once more")
        if self._failure and self._samples < samples:
            raise self._failure

    def _decode(self) -> None:
        try:
            for block in self._audio.blocks():
                stored = block.T.astype(_STORED, order="C")
                with self._condition:
                    self._condition.wait_for(lambda: self._samples < self._wanted or self._file.closed)
                    if self._file.closed:
                        return
                    self._file.seek(0, 2)
                    self._file.write(stored.data)
                    self._samples += len(stored)
                    self._condition.notify_all()
                check_length(self._audio.path, self._samples / self._audio.sample_rate)
        except OSError as error:
            self._failure = MediaError(f"cannot hold the decoded sound: {error.strerror}; set TMPDIR to a larger disk")
        except Exception as error:  # for the reader to raise
            self._failure = error
        finally:
            with self._condition:
                self._is_complete = True
                self._condition.notify_all()
