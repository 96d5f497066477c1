"""Times as people write them."""

import re


def parse_time(text: str) -> float:
    """Seconds from "3.5", "3,5", "0:03.5" or "1:02:03"."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?", text.strip().lower(), re.ASCII):
        raise ValueError(f"{text!r} is not a time; write seconds as 3.5, or 0:03.5")
    return sum(float(part.replace(",", ".")) * 60**power for power, part in enumerate(reversed(text.split(":"))))
