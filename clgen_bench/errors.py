"""The errors that the command line turns into one line and an exit code."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in what was asked for. The message names the cause and the fix."""


class StrategyError(UserError):
    """A strategy broke the contract of the API."""


class RunFailed(Exception):
    """A run began and could not finish."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped the work at a point from which it resumes."""

    def __init__(self, signal_number: int) -> None:
        super().__init__(signal_number)
        self.signal_number = signal_number


def unknown(kind: str, name: object, choices: Iterable[object]) -> UserError:
    names = [str(choice) for choice in choices]
    nearest = difflib.get_close_matches(str(name), names, n=1, cutoff=0)
    hint = f"; did you mean {nearest[0]!r}?" if nearest else "."
    listing = f" Choices: {', '.join(names)}" if 1 < len(names) <= 20 else ""
    return UserError(f"unknown {kind} {str(name)!r}{hint}{listing}")
