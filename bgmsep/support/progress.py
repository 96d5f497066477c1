"""Progress bars."""

import sys
from typing import Any


def progress_bar(total: float | None, unit: str, **options: Any) -> Any:
    """A bar with the time left. In a log file it is redrawn only twice a minute."""
    from tqdm import tqdm

    quiet_s = 0.5 if sys.stderr.isatty() else 30
    return tqdm(total=total, unit=unit, delay=quiet_s, mininterval=quiet_s, maxinterval=60, smoothing=0.05, **options)
