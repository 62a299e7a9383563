"""`select`: each strategy's settings compete on the validation split, and only the best meet the test images."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from statistics import fmean

from clgen_bench.errors import UserError, unknown
from clgen_bench.runs.plan import Draft, Request
from clgen_bench.sweeps.cell import Cell

_SIGNS = {"ta_acc": 1, "avg_acc": 1, "final_acc": 1, "forgetting": -1, "ta_fid": -1, "final_fid": -1}
"""1 where higher is better."""

Contest = tuple[str, str]
"""A benchmark and a strategy."""


class Tuning:
    def __init__(self, requests: Iterable[Request], score: str | None) -> None:
        self.score = score or ""
        self._candidates: dict[Contest, dict[str, list[Request]]] = defaultdict(lambda: defaultdict(list))
        for request in requests:
            if score and "split" in request.settings:
                raise UserError("select chooses the splits itself; drop the setting split")
            self._candidates[_contest(request)][_settings(request)].append(request)
        if score and score not in _SIGNS:
            raise unknown("score to select by", score, _SIGNS)
        self.trials: list[Request] = []
        """On the validation split."""
        self.settled: list[Request] = []
        """Those that have no rival settings, or all if nothing is selected."""
        for candidates in self._candidates.values():
            runs = [request for each in candidates.values() for request in each]
            if score and len(candidates) > 1:
                self.trials += [replace(each, settings={**each.settings, "split": "validation"}) for each in runs]
            else:
                self.settled += runs

    def winners(self, finished: Iterable[Cell]) -> list[Request]:
        """By the mean over orders and seeds. Settings that failed in any run cannot win, and the first wins a tie."""
        scores: dict[Contest, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        for cell in finished:
            value = cell.folder.summary[self.score] or 0.0
            scores[_contest(cell.request)][_settings(cell.request)].append(_SIGNS[self.score] * value)
        best = []
        for contest, found in scores.items():
            candidates = self._candidates[contest]
            whole = {key: fmean(values) for key, values in found.items() if len(values) == _trials(candidates[key])}
            best += candidates[max(whole, key=whole.__getitem__)] if whole else []
        return best

    def record(self, finished: Iterable[Cell]) -> None:
        """For the report, which says how many settings each method got to try."""
        for cell in finished if self.score else ():
            with cell.folder.locked():
                record = cell.folder.read_record()
                tried = max(len(self._candidates[_contest(cell.request)]), record.get("tuning", {}).get("tried", 0))
                cell.folder.write_record(record | {"tuning": {"select": self.score, "tried": tried}})


def require_score(plan: Draft, score: str) -> None:
    if score.endswith("fid") and not (plan.method.draws and plan.protocol.fid.extractor != "none"):
        raise UserError(f"it has no {score} to select by; that needs a strategy that draws, and an extractor")
    if score == "forgetting" and len(plan.experiences) < 2:
        raise UserError("it has no forgetting to select by, since it has one experience")


def _contest(request: Request) -> Contest:
    return str(request.benchmark), str(request.strategy)


def _settings(request: Request) -> str:
    return repr(sorted((key, repr(value)) for key, value in request.settings.items() if key != "split"))


def _trials(requests: list[Request]) -> int:
    return len({(request.order, request.seed) for request in requests})
