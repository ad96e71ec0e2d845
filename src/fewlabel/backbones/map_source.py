"""Where a backbone's feature maps are read, as `model.json` describes it."""

from fewlabel.runtime.manifest import Record, Tower
from fewlabel.runtime.network import Tensors


class MapSource(Record):
    """A backbone, and where its feature maps are read."""

    tower: Tower
    modules: tuple[str, ...] = ()  # whose outputs are read; none for a transformer
    block: int = -1  # at which a transformer is read
    earlier_blocks: tuple[int, ...] = ()  # at which it is read too, each for one more map
    scale: float = 1  # of the image that a transformer sees

    def without_unread_blocks(self, tensors: Tensors) -> Tensors:
        """Return a backbone's state dict less the transformer blocks after the last one read."""

        def is_unread(name: str) -> bool:
            parts = name.split(".")
            return parts[0] == "blocks" and 0 <= self.block < int(parts[1])

        return {name: tensor for name, tensor in tensors.items() if not is_unread(name)}
