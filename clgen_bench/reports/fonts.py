"""Fonts for names that Matplotlib's own cannot draw, such as Chinese, Japanese and Korean ones."""

import logging
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import matplotlib
from matplotlib.font_manager import findfont, findSystemFonts, fontManager, get_font

_USUAL = "DejaVu Sans"


@contextmanager
def fonts_for(texts: Iterable[str]) -> Iterator[None]:
    wanted = {character for text in texts for character in text if character.isprintable()}
    families, missing = [_USUAL], wanted - _drawn_by(findfont(_USUAL), wanted)
    offers = _installed_fonts(missing) if missing else {}
    for family in sorted(offers, key=lambda family: (-len(offers[family]), family)):
        if offers[family] & missing:
            families.append(family)
            missing -= offers[family]
    if missing:
        logging.getLogger("clgen_bench").warning(
            "no installed font has %s, so the figures show boxes; install one, such as Noto Sans CJK",
            "".join(sorted(missing)[:5]),
        )
    with matplotlib.rc_context({"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        yield


def _installed_fonts(characters: set[str]) -> dict[str, set[str]]:
    """The characters that each family has. Matplotlib's own list lacks fonts that were installed after it."""
    offers: dict[str, set[str]] = defaultdict(set)
    for path in sorted(findSystemFonts()):
        with suppress(OSError, RuntimeError):  # a damaged font, or one of bitmaps
            if drawn := _drawn_by(path, characters):
                fontManager.addfont(path)
                offers[get_font(path).family_name] |= drawn
    return offers


def _drawn_by(path: str, characters: set[str]) -> set[str]:
    codes = get_font(path).get_charmap()
    return {character for character in characters if ord(character) in codes}
