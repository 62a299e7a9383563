"""One run of a sweep, as a worker or a cluster job carries it out."""

import hashlib
from dataclasses import dataclass

from clgen_bench.errors import UserError
from clgen_bench.runs.plan import Draft, Request, make_plan
from clgen_bench.runs.progress import Say, Show, to_stderr
from clgen_bench.store.folder import RunFolder


@dataclass(frozen=True)
class Cell:
    request: Request
    folder: RunFolder
    label: str
    fingerprint: str
    """Of what was checked when the sweep began."""
    description: str
    log: tuple[str, ...] = ()

    def run(self, device: str, show: Show, say: Say = to_stderr) -> None:
        from clgen_bench.runs.runner import execute

        plan = make_plan(self.request)
        if fingerprint(plan) != self.fingerprint:
            raise UserError("its strategy's code, benchmark or data changed after the sweep began")
        execute(plan, self.folder, device, log=self.log, show=show, say=say)


def fingerprint(plan: Draft) -> str:
    return hashlib.sha256(repr((plan.config, plan.method.code.digest, plan.data.checksum)).encode()).hexdigest()
