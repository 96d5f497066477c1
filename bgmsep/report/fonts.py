"""Draw a name in any script, with the fonts that are installed."""

import re
import unicodedata
from contextlib import suppress

from matplotlib.font_manager import fontManager, get_font

_DEFAULT = "DejaVu Sans"  # which comes with Matplotlib
_PLACEHOLDERS = ("Last Resort", ".LastResort", "LastResort", "Adobe Blank")  # they claim every character


def drawable(text: str) -> tuple[str, list[str]]:
    """The text, with an ellipsis for each run of characters that no font has, and the font families to draw it in."""
    text = unicodedata.normalize("NFC", text)
    upright = {font.name: font.fname for font in fontManager.ttflist if (font.style, font.weight) == ("normal", 400)}
    families, missing = [], set(text)
    for family in sorted(upright, key=lambda name: (name != _DEFAULT, "Sans" not in name, name)):
        if missing and not family.startswith(_PLACEHOLDERS):
            with suppress(OSError, RuntimeError):  # Matplotlib's list outlives a font that is removed
                font = get_font(upright[family])
                if found := {character for character in missing if font.get_char_index(ord(character))}:
                    families.append(family)
                    missing -= found
    shown = "".join("…" if character in missing else character for character in text)
    return re.sub("…+", "…", shown), list(dict.fromkeys([_DEFAULT, *families]))
