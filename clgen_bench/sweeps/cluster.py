"""What a sweep asks of Slurm for each run."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, PositiveInt, field_validator, model_validator

from clgen_bench.config.parsing import Model
from clgen_bench.data.source import Text
from clgen_bench.errors import UserError, unknown

_CORES = 2
_TAKEN = {
    "time": "set slurm.minutes",
    "cpus-per-task": "set slurm.cpus",
    "clusters": "set the variable SLURM_CLUSTERS, which squeue and scancel heed too",
    **dict.fromkeys(
        ("array", "output", "error", "open-mode", "signal", "no-requeue", "nodes", "ntasks", "ntasks-per-node"),
        "the sweep decides it",
    ),
    **dict.fromkeys(("wrap", "wait", "parsable", "quiet", "test-only"), "the sweep could not follow its jobs"),
}


def _on_one_line(text: str) -> str:
    if re.search(r"[\x00-\x1f]", text):  # the rest would be a command of the job's script
        raise ValueError("it must be one line of text")
    return text


def _require_free(option: str) -> None:
    for taken, advice in _TAKEN.items():
        if taken.startswith(option):  # sbatch takes abbreviations
            raise ValueError(f"it cannot have {option}; {advice}")


def _quoted(value: object) -> object:
    if isinstance(value, list):
        raise ValueError("YAML reads brackets as a list; put quotes around the value")
    return value


def _whole_number(meaning: str, unit: str = "") -> BeforeValidator:
    def number(value: object) -> object:
        if isinstance(value, str) and not re.fullmatch(r"[\d.e+-]+", value := re.sub(f"(?i) ?{unit}$", "", value)):
            raise ValueError(f"give {meaning}")
        return value

    return BeforeValidator(number)


Line = Annotated[Text, AfterValidator(_on_one_line), BeforeValidator(_quoted)]
Gigabytes = Annotated[PositiveInt, _whole_number("a number of gigabytes", unit="gb?")]


class SlurmSettings(Model):
    partition: Line | None = None
    account: Line | None = None
    qos: Line | None = None
    constraint: Line | None = None
    gpus: Annotated[NonNegativeInt, _whole_number("a number, and the kind of GPU in slurm.gpu_type")] = 0
    """For each run."""
    gpu_type: Line | None = None
    cpus: PositiveInt | None = None
    """By default two."""
    memory_gb: Gigabytes | None = None
    memory_per_gpu_gb: Gigabytes | None = None
    minutes: Annotated[PositiveInt, _whole_number("a number of minutes, such as 240 for 4:00:00")] = 240
    """The time limit. A run that reaches it is requeued and resumes."""
    requeues: NonNegativeInt = 20
    """How often a run may reach the limit."""
    setup: Annotated[list[str], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)] = []
    """Shell commands that come before each run."""
    options: dict[str, Line | None] = {}
    """Any others of sbatch, by their long names. true gives one that has no value."""

    @model_validator(mode="before")
    @classmethod
    def _not_by_sbatchs_names(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if (option := str(key).replace("_", "-")) in _TAKEN:
                _require_free(option)
        return given

    @field_validator("options")
    @classmethod
    def _by_long_names(cls, given: dict[str, Any]) -> dict[str, Any]:
        options = {key.removeprefix("--").replace("_", "-"): value for key, value in given.items()}
        for key in options:
            if not re.fullmatch("[a-z][a-z0-9-]+", key):
                raise ValueError(f"{key!r} is not the long name of an option of sbatch, such as mail-type")
            _require_free(key)
        return options

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.gpu_type and not self.gpus:
            raise ValueError("gpu_type needs a number of GPUs; set slurm.gpus=1")
        if self.memory_gb and self.memory_per_gpu_gb:
            raise ValueError("Slurm takes either memory_gb or memory_per_gpu_gb; drop one of the two")
        if twice := self._named().keys() & self._others().keys():
            raise ValueError(f"a setting already gives {min(twice)}; drop it from slurm.options")
        if self.memory_per_gpu_gb and not self.asks_for_gpu:
            raise ValueError("memory_per_gpu_gb needs a GPU; set slurm.gpus=1")
        return self

    @property
    def cores(self) -> int:
        return self.cpus or _CORES

    @property
    def asks_for_gpu(self) -> bool:
        for key, value in self.sbatch_options().items():
            for request in str(value).split(",") if key in ("gres", "tres-per-task") or key.startswith("gpus") else ():
                is_gpu = key.startswith("gpus") or re.match(r"(gres[/:])?(gpu|shard|mps)\b", request)
                if is_gpu and not re.search("(^|[:=])0$", request):
                    return True
        return False

    def sbatch_options(self) -> dict[str, str | bool]:
        return {**self._named(), **self._others()}

    def device_for(self, device: str, profile: str) -> str:
        """The jobs' device. One that has a GPU must use it, and one that needs a GPU must ask for it."""
        if device == "mps":
            raise unknown("device for Slurm", device, ("auto", "cpu", "cuda"))
        if 0 < self.gpus <= int(device.partition(":")[2] or 0):
            raise UserError(f"a job numbers its own GPUs from 0, and so has no {device}; use --device cuda")
        if self.asks_for_gpu:
            return "cuda" if device == "auto" else device
        if device.startswith("cuda"):
            raise UserError(f"--device {device} needs a GPU, and the jobs ask for none; add --set slurm.gpus=1")
        if profile == "paper" and device == "auto" and not self.cpus:
            raise UserError(
                f"each paper run would get {_CORES} cores and no GPU, and take hours or days; "
                "add --set slurm.gpus=1, or choose the CPU with --device cpu or --set slurm.cpus=N"
            )
        return device

    def _named(self) -> dict[str, str]:
        options = {
            "partition": self.partition,
            "account": self.account,
            "qos": self.qos,
            "constraint": self.constraint,
            "gpus-per-node": f"{self.gpu_type}:{self.gpus}" if self.gpu_type else self.gpus,
            "mem": self.memory_gb and f"{self.memory_gb}G",
            "mem-per-gpu": self.memory_per_gpu_gb and f"{self.memory_per_gpu_gb}G",
        }
        return {key: str(value) for key, value in options.items() if value}

    def _others(self) -> dict[str, str | bool]:
        given = {key: value for key, value in self.options.items() if value and value.lower() != "false"}
        return {key: value.lower() == "true" or value for key, value in given.items()}
