"""Prints docs/commands.md, from the commands' own help."""

from typer.main import get_command

from fewlabel.cli.main import build_app


def reference():
    blocks = ["# Commands\n\nThis is what `--help` prints; `make commands` writes the page again."]
    for name, command in get_command(build_app()).commands.items():
        context = command.context_class(command, info_name=f"fewlabel {name}", terminal_width=100)
        blocks.append(f"## {name}\n\n```text\n{command.get_help(context)}\n```")
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    print(reference(), end="")
