"""Reading a small YAML file."""

from pathlib import Path
from typing import Any

from fewlabel.data.text_files import read_text
from fewlabel.errors import FewlabelError

_MAX_DEPTH = 32
_MAX_ALIASES = 16  # too few to expand to any great size


def load_yaml(path: Path) -> Any:
    """Read lists, mappings and text. A value stays as it is written, so `007` and `no` are text."""
    import yaml  # slow to import, and class folders do without it

    text, depth, aliases = read_text(path), 0, 0
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if isinstance(event, yaml.CollectionStartEvent):
                depth += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                depth -= 1
            elif isinstance(event, yaml.AliasEvent):
                aliases += 1
            if depth > _MAX_DEPTH:
                raise FewlabelError(f"{path}: its YAML is nested too deeply to be read.")
            if aliases > _MAX_ALIASES:
                raise FewlabelError(
                    f"{path} has more than {_MAX_ALIASES} YAML aliases. Write their values out."
                )
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise FewlabelError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
