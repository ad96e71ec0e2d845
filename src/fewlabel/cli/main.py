"""The `fewlabel` command. Each subcommand imports what it uses, so that `--help` is quick."""

import io
import sys

import typer

from fewlabel.cli import choosing, examining, porting, predicting, training
from fewlabel.errors import FewlabelError

app = typer.Typer(
    help="Few labels in, a small fast vision model out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (training, predicting, examining, choosing, porting):
    app.add_typer(module.commands)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a class's name may not fit its encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app()
    except (FewlabelError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
