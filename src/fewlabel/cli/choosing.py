"""The commands that say what to label."""

import typer

commands = typer.Typer()
