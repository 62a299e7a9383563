"""--log: a run's losses and scores in TensorBoard or Weights & Biases, as they are measured."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any

from avalanche.logging import BaseLogger

from clgen_bench.config.parsing import flatten
from clgen_bench.errors import UserError, unknown
from clgen_bench.store.folder import RunFolder
from clgen_bench.store.migration import Record
from clgen_bench.store.syntax import digest

Write = Callable[[dict[str, float], int], None]
"""(the values of one measurement, the step counted over all experiences)"""


@contextmanager
def _tensorboard(folder: RunFolder, record: Record) -> Iterator[Write]:
    from torch.utils.tensorboard import SummaryWriter

    with ExitStack() as stack:
        writers: list[Any] = []

        def write(values: dict[str, float], step: int) -> None:
            if not writers:  # from its first step on, it replaces what a stopped or restarted run had logged
                writers.append(stack.enter_context(SummaryWriter(folder.path / "tensorboard", purge_step=step)))
            for name, value in values.items():
                writers[0].add_scalar(name, value, step)
            writers[0].flush()

        yield write


@contextmanager
def _wandb(folder: RunFolder, record: Record) -> Iterator[Write]:
    """Avalanche's own logger fails with current versions of wandb."""
    import wandb

    config = record["config"]
    try:
        run = wandb.init(
            project=wandb.setup().settings.project or "clgen-bench",
            name=f"{config['strategy']}/{folder.path.resolve().name}",
            group=config["benchmark"],
            id=digest([record["started"], config]),
            resume="allow",
            dir=str(folder.path),
            config=flatten(config),
            settings=wandb.Settings(console="off", quiet=True),
        )
    except wandb.Error as error:
        raise UserError(f"--log wandb cannot start ({error}); run 'wandb login', or set WANDB_MODE=offline") from None
    with run:
        run.define_metric("*", step_metric="step")  # wandb's own step cannot go back to a checkpoint
        yield lambda values, step: run.log(values | {"step": step})


_LOGGERS = {"tensorboard": _tensorboard, "wandb": _wandb}


class _Scalars(BaseLogger):
    def __init__(self, write: Write) -> None:
        super().__init__()
        self.write = write

    def log_metrics(self, metric_values: list[Any]) -> None:
        # A chart for each cell of the confusion matrix would bury the rest.
        if values := {each.name: each.value for each in metric_values if not each.name.startswith("confusion/")}:
            self.write(values, metric_values[-1].x_plot)


def require_loggers(names: Sequence[str]) -> None:
    for name in names:
        if name not in _LOGGERS:
            raise unknown("logger", name, _LOGGERS)
        if not find_spec(name):
            raise UserError(f"--log {name} needs {name}; install it with: pip install {name}")


@contextmanager
def logging_to(names: Sequence[str], folder: RunFolder, record: Record) -> Iterator[list[BaseLogger]]:
    with ExitStack() as stack:
        yield [_Scalars(stack.enter_context(_LOGGERS[name](folder, record))) for name in dict.fromkeys(names)]
