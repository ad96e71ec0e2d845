"""The `fewlabel` command. Each subcommand imports what it uses, so that `--help` is quick."""

import atexit
import errno
import gc
import io
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from fewlabel import __version__
from fewlabel.cli.interrupts import interruptible
from fewlabel.errors import FewlabelError
from fewlabel.processes.launch import is_helper, is_launched

if TYPE_CHECKING:
    import typer

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_AGAIN = "Run the same command again to go on where it stopped."
_NO_ROOM = {
    errno.ENOSPC: "the disk is full",
    errno.EDQUOT: "the disk quota is used up",
    errno.EFBIG: "the file is too large for this disk or its limits",
    errno.EIO: "the disk is full or failing",
}


def build_app() -> "typer.Typer":
    import typer

    from fewlabel.cli import cache, conversion, evaluation, labeling, predicting, training

    app = typer.Typer(
        help="Few labels in, a small fast vision model out.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for module in (training, predicting, evaluation, labeling, conversion, cache):
        app.add_typer(module.commands)

    @app.callback()
    def options(
        version: bool = typer.Option(
            False, "--version", callback=_version, help="Show the version."
        ),
    ) -> None:
        pass

    return app


def _version(wanted: bool) -> None:
    if wanted:
        print(f"fewlabel {__version__}")
        raise SystemExit(0)


def main() -> None:
    # Imports and lists of samples make many objects and little garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    farewell = "" if is_helper() else f"Interrupted. {_advice(sys.argv[1:])}".strip()
    try:
        # Ctrl-C is how `label` is meant to end.
        with nullcontext() if sys.argv[1:2] == ["label"] else interruptible(farewell):
            if is_launched():
                from fewlabel.processes.joining import together

                status = together(_run)
            else:
                status = _run()
    except (FewlabelError, OSError) as error:
        status = _complain(error)
    sys.exit(status)


def _run() -> int | str | None:
    """The exit status."""
    try:
        return build_app()()
    except SystemExit as stop:
        return stop.code
    except (FewlabelError, OSError) as error:
        return _complain(error)
    finally:
        with suppress(OSError):  # a launcher ends the rest as soon as one process has failed
            sys.stdout.flush()


def _complain(error: Exception) -> int:
    text = str(error)
    if isinstance(error, OSError) and error.errno in _NO_ROOM:
        from fewlabel.cache.entries import cache_root

        place = f"cannot use {error.filename}: " if error.filename else ""
        in_cache = Path(error.filename or "").is_relative_to(cache_root())
        text = (
            f"{place}{_NO_ROOM[error.errno]}.\n"
            f"Make room{', or set FEWLABEL_CACHE to a folder on another disk,' * in_cache} "
            "and run the same command again."
        )
    print(f"error: {text}", file=sys.stderr)
    return 1


def _advice(arguments: list[str]) -> str:
    if arguments[:1] == ["predict"]:
        writes = any(argument.startswith(("-o", "--output")) for argument in arguments)
        return _AGAIN if writes else "With -o, predict can go on where it stopped."
    return _AGAIN if arguments[:1] in (["train"], ["distill"], ["suggest"]) else ""
