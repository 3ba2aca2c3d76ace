"""The command line: argument parsing and printing only. Commands import what they need, so `--help` is quick."""

import gc
import signal
import sys
import warnings
from types import FrameType

import typer

from oodsweep.cli import features, folders, jobs, runs, scoring, views
from oodsweep.errors import InputError, RunError, UndefinedError

__all__ = ["app", "call", "main"]

app = typer.Typer(
    help="Fast, resumable parameter sweeps over out-of-distribution detectors.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (runs, jobs, folders, views, features, scoring):
    app.add_typer(module.app)


class _Signalled(BaseException):
    """Unwinds a command as Ctrl-C would, but remembers which signal it was."""


def _unwind(number: int, _: FrameType | None) -> None:
    raise _Signalled(number)


def call(arguments: list[str]) -> int:
    """Run a command's `arguments`, and turn the errors that are meant for users into a message and an exit status."""
    try:
        app(arguments, prog_name="oodsweep")
    except SystemExit as end:
        return int(end.code or 0)
    except _Signalled as stop:
        print("Interrupted.", file=sys.stderr)
        return 128 + stop.args[0]
    except (InputError, UndefinedError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2 if isinstance(error, ValueError) else 1
    return 0


def main() -> None:
    """Be the `oodsweep` program."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _unwind)
    if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # nohup
        signal.signal(signal.SIGHUP, _unwind)
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]  # a table's ± under an ASCII locale
    warnings.formatwarning = lambda message, *_, **__: f"Warning: {message}\n"
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    status = call(sys.argv[1:])
    gc.freeze()  # spares the interpreter's exit a fifth of a second of collecting
    sys.exit(status)
