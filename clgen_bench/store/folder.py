"""A run's folder: where its files are, and how they are read and written. It needs no torch."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from clgen_bench.errors import UserError
from clgen_bench.files import PARTIAL_SUFFIX, write
from clgen_bench.store.migration import FORMAT, Record, up_to_date
from clgen_bench.store.resaved import as_the_run_wrote, in_time_order
from clgen_bench.store.rows import Row, Summary

COLUMNS = ("experience", "iteration", "metric", "variant", "task", "class", "value")

_FORMULA = re.compile(r"[=+\-@\t\r'](?!\d+(\.\d+)?$)|'")


def as_text_cell(text: str) -> str:
    """With an apostrophe before what a spreadsheet would take for a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


class DamagedRecord(UserError):
    pass


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record_file(self) -> Path:
        return self.path / "run.json"

    @property
    def metrics_file(self) -> Path:
        return self.path / "metrics.csv"

    @property
    def checkpoint_file(self) -> Path:
        return self.path / "checkpoint.pt"

    @property
    def models(self) -> Path:
        return self.path / "models"

    def model_file(self, experience: int) -> Path:
        return self.models / f"experience-{experience}.safetensors"

    def grid_file(self, experience: int) -> Path:
        return self.path / "samples" / f"experience-{experience}.png"

    @property
    def summary(self) -> Summary:
        return self.read_record()["summary"]

    def read_record(self) -> Record:
        try:
            record = json.loads(self.record_file.read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            raise UserError(f"{self.path} holds no run: it has no run.json") from None
        except ValueError as error:
            raise DamagedRecord(f"{self.record_file} is damaged ({error})") from None
        if not isinstance(record, dict) or not {"format", "status", "config"} <= record.keys():
            raise UserError(f"{self.record_file} was not written by clgen-bench")
        if record["format"] not in range(1, FORMAT + 1):
            raise UserError(f"{self.record_file} has format {record['format']}; upgrade clgen-bench to open it")
        try:
            return up_to_date(record, self.path)
        except (KeyError, TypeError, AttributeError, SyntaxError, zipfile.BadZipFile) as error:
            raise DamagedRecord(f"{self.record_file} is damaged ({type(error).__name__}: {error})") from None

    def write_record(self, record: Record) -> None:
        write(self.record_file, (json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False) + "\n").encode())

    def read_rows(self, record: Record | None = None) -> list[Row]:
        """As the run wrote them, also after a spreadsheet has saved them. `record` saves reading that again."""
        record = record or (self.read_record() if self.record_file.exists() else None)
        try:
            with self.metrics_file.open(encoding="utf-8-sig", newline="") as file:
                delimiter = max(",;\t", key=file.readline().count)
                file.seek(0)
                header, *lines = csv.reader(file, delimiter=delimiter)
            if tuple(header) != COLUMNS:
                raise ValueError(f"its header is not {','.join(COLUMNS)}")
            rows = [
                Row(
                    int(experience),
                    int(step),
                    metric,
                    _text(variant),
                    int(task or 0) or None,
                    _text(name),
                    _number(value if delimiter == "," else value.replace(",", ".")),
                )
                for experience, step, metric, variant, task, name, value in filter(any, lines)
            ]
            return as_the_run_wrote(rows, record) if record else in_time_order(rows)
        except (OSError, ValueError, ArithmeticError, IndexError, csv.Error) as error:
            raise UserError(f"{self.metrics_file} is missing or damaged ({error})") from None

    def write_rows(self, rows: Iterable[Row]) -> None:
        cells = ([as_text_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
        csv.writer(text := io.StringIO(), lineterminator="\n").writerows([COLUMNS, *cells])
        write(self.metrics_file, text.getvalue().encode())

    def own_files(self) -> list[Path]:
        """All that a run writes here, with run.json last."""
        own = re.compile(rf"(experience-\d+|frozen-[0-9a-f]{{16}})\.(safetensors|png)({re.escape(PARTIAL_SUFFIX)})?")
        numbered = [file for name in ("models", "samples") for file in (self.path / name).glob("*")]
        fixed = (self.checkpoint_file, self.metrics_file, self.record_file)
        spellings = [file.with_name(file.name + suffix) for file in fixed for suffix in (PARTIAL_SUFFIX, "")]
        return [file for file in numbered if own.fullmatch(file.name)] + list(filter(Path.exists, spellings))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """A folder that this has made is removed again if nothing is written to it."""
        lock = FileLock(self.path / ".lock", timeout=0)
        made = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise UserError(
                f"another process is writing to {self.path}; wait for it, or choose another --out"
            ) from None
        except OSError as error:
            raise UserError(f"cannot write to {self.path}: {error.strerror}; choose another --out") from None
        try:
            yield
        finally:
            lock.release()
            if made and not any(entry.name != ".lock" for entry in self.path.iterdir()):
                with suppress(OSError):  # another run has begun beside it
                    Path(lock.lock_file).unlink(missing_ok=True)
                    for folder in made:
                        folder.rmdir()


def _text(cell: str) -> str | None:
    return cell.removeprefix("'") or None


def _number(cell: str) -> float:
    return int(cell) if cell.isdecimal() else float(cell)
