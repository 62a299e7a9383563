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
    typed, folded = str(name).casefold(), {choice.casefold(): choice for choice in names}
    completions = sorted((choice for choice in sorted(folded) if len(typed) > 1 and choice.startswith(typed)), key=len)
    close = completions or difflib.get_close_matches(typed, folded, n=1)
    hint = f"; did you mean {folded[close[0]]!r}?" if close else "."
    worth_listing = 1 < len(names) <= 20 if close else 0 < len(names) <= 50
    listing = f" Choices: {', '.join(names)}" if worth_listing else ""
    return UserError(f"unknown {kind} {str(name)!r}{hint}{listing}")
