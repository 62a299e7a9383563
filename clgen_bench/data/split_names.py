"""What the name of a folder or an array says of the split that it belongs to."""

import re
from typing import NamedTuple

_SPLIT = re.compile(
    r"((?<![a-z])|(?<=^[xy]))"
    r"(?:(?P<train>train(?:ing)?)|(?P<test>test(?:ing)?)|(?P<validation>val(?:id|idation)?|dev|eval(?:uation)?))"
    r"(?=(?:set|data|images|labels|[xy])?(?![a-z]))"
)


class SplitName(NamedTuple):
    split: str | None
    """train, test or validation"""
    rest: str
    """The other letters and digits, in lower case: the x of X_test, or the seg of seg_train."""

    @classmethod
    def of(cls, name: str) -> "SplitName":
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        match = _SPLIT.search(words)
        return cls(match and match.lastgroup, re.sub(r"[\W_]", "", _SPLIT.sub("", words, count=1)))
