"""Times as people write them."""

import math
import re


def parse_time(text: str) -> float:
    """Seconds from "3.5", "3,5", "0:03.5" or "1:02:03"."""
    if not re.fullmatch(r"(\d+:){0,2}(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d\d?)?", text.strip().lower(), re.ASCII):
        raise ValueError(f"{text!r} is not a time; write seconds as 3.5, or 0:03.5")
    return sum(float(part.replace(",", ".")) * 60**power for power, part in enumerate(reversed(text.split(":"))))


def parse_range(text: str) -> tuple[float, float]:
    """(start_s, end_s) from "70-100" or "1:10-1:40". In "1:10-" the end is infinite, and in "-12" the start is 0."""
    try:
        start, end = (part.strip() for part in re.split("[-–]", text))
        start_s, end_s = parse_time(start) if start or not end else 0.0, parse_time(end) if end else math.inf
    except ValueError:
        raise ValueError(f"{text!r} is not a range of time; write 70-100 in seconds, 1:10-1:40, or 1:10-") from None
    if start_s >= end_s:
        raise ValueError(f"{text!r} does not end after it starts; write START-END")
    return start_s, end_s
