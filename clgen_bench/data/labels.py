"""Labels and folder names -> the names of classes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from clgen_bench.errors import UserError

_MISSING = {"nan", "<NA>", "NaT"}
"""How NumPy and pandas spell a missing value once it has become text."""
_MISSING_IN_TABLES = re.compile(r"(?i:nan|n/a|null)|NA|None|\\N|[-?]|#(N/A|[A-Z/0]+[!?])")
"""How R, Python, databases, people and spreadsheets do."""


def class_name(text: str, origin: object) -> str:
    """Without the marks that a line of a text file begins or ends with, and with accents as they are typed."""
    name = unicodedata.normalize("NFC", text.strip("\r\n\ufeff"))
    if re.search(r"[\ud800-\udfff]", name):
        raise UserError(f"{origin}: the class name {name.encode(errors='surrogateescape')!r} is not UTF-8; rename it")
    if not name.strip() or re.search(r"[\r\n\0]", name):
        raise UserError(f"{origin}: the class name {text!r} is blank or has a line break or NUL in it; rename it")
    return name


def label_names(labels: np.ndarray, count: int, origin: object) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise UserError(f"{origin}: {count} images have labels of shape {labels.shape}; give one label for each")
    if labels.dtype.kind == "f" and not np.isnan(labels).any():
        if np.isinf(labels).any() or (labels % 1).any():
            raise UserError(f"{origin}: some labels are not whole numbers; give integers or names")
        labels = labels.astype(np.int64)
    texts = []
    for row, label in enumerate(labels.ravel()):
        text = label.decode(errors="surrogateescape") if isinstance(label, bytes) else str(label)
        if label is None or text in _MISSING or not text.strip():
            raise UserError(f"{origin}: image {row} has the missing label {text!r}; label it or remove it")
        texts.append(text)
    names = {text: class_name(text, origin) for text in dict.fromkeys(texts)}
    return [names[text] for text in texts]


def sorted_classes(names: Iterable[str], origin: object) -> tuple[str, ...]:
    """Numbers by value, so that the class called 10 follows 9."""
    names = sorted(names)
    spellings: dict[str, str] = {}
    for name in names:
        if (other := spellings.setdefault(name.strip(), name)) != name:
            raise UserError(f"{origin}: the classes {other!r} and {name!r} differ only in spaces; spell them alike")
    return tuple(sorted(names, key=int) if all(name.removeprefix("-").isdecimal() for name in names) else names)


def label_in_table(text: str, place: str) -> str:
    if not text or text in _MISSING or _MISSING_IN_TABLES.fullmatch(text):
        raise UserError(f"{place} has the missing label {text!r}; label it or remove the row")
    return class_name(text.replace("\xa0", " "), place)  # pasted text brings no-break spaces


def distinct_names(names: Sequence[str], origin: object) -> list[str]:
    """A publisher's names for its labels. Two labels with one name, as ImageNet's cranes, stay two classes."""
    names = [class_name(name.strip(), origin) for name in names]
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name} ({label})" for label, name in enumerate(names)]
