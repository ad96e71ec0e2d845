"""The largest models that are accepted. Every stock cfg is well inside these."""

from fewlabel.errors import FewlabelError

CFG_BYTES = 2**20
LAYERS = 2_000
PARAMETERS = 500_000_000
INPUT_PIXELS = 4096 * 4096
LIVE_VALUES = 2**29  # the activations held at once for one image: 2 GiB of float32
WINDOW = 256  # a kernel's or pool's size, stride, padding or dilation
LIST_LENGTH = 256  # the sources of one layer, or the anchors of one head


def enforce(what: str, count: int, limit: int, line: int) -> None:
    """Raise if `count` is over `limit`, naming the cfg's line."""
    if count > limit:
        raise FewlabelError(f"cfg line {line}: {count:,} {what} are over the limit of {limit:,}.")
