"""The command line: arguments in, exit code out. Each command imports what it needs, so that --help is quick."""

import gc
import logging
import sys

import typer

from clgen_bench.cli import authoring, data, reporting, runs
from clgen_bench.errors import Interrupted, RunFailed, UserError
from clgen_bench.runs.pipes import outliving_readers

app = typer.Typer(
    help="Benchmark methods that learn classes one group after another and must classify and draw them all.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for function in (
    runs.run,
    runs.sweep,
    reporting.report,
    runs.sample,
    runs.score,
    runs.export,
    authoring.new_strategy,
    authoring.check,
):
    app.command()(function)
app.command("import")(runs.import_)
app.command("list")(authoring.list_)
app.add_typer(data.app, name="data")


def main(arguments: list[str] | None = None) -> None:
    gc.set_threshold(*gc.get_threshold()[:2], 1000)  # full collections find nothing, and slow down importing torch
    with outliving_readers():
        _main(arguments)


def _main(arguments: list[str] | None) -> None:
    logging.getLogger("clgen_bench").setLevel(logging.INFO)
    logging.getLogger("clgen_bench").handlers = [logging.StreamHandler()]
    command = typer.main.get_command(app)
    arguments = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    try:
        with command.make_context("clgen-bench", arguments) as context:
            command.invoke(context)
    except typer.Exit as done:
        sys.exit(done.exit_code)
    except typer.TyperException as error:
        _leave(2, f"error: {error.format_message()}")
    except UserError as error:
        _leave(2, f"error: {error}")
    except Exception as error:
        from clgen_bench.config.code import explanation, raised_by_user

        known = isinstance(error, RunFailed) or (isinstance(error, OSError) and not raised_by_user(error))
        _leave(1, f"error: {error}" if known else explanation(error))
    except KeyboardInterrupt as error:
        number = error.signal_number if isinstance(error, Interrupted) else 2
        _leave(128 + number, "stopped; give the same command again to go on")


def _leave(code: int, message: str) -> None:
    print(message, file=sys.stderr)
    sys.exit(code)
