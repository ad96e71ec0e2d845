"""Work on many images, whose results are kept in the cache by their content."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import TypeVar

from fewlabel.cache import Table
from fewlabel.data.images.decode import UnreadableImage, attempt
from fewlabel.parallel import batched, cores, thread_map
from fewlabel.progress import track

T = TypeVar("T")
R = TypeVar("R")

_SAVE_EVERY = 2000  # results, so that an interrupted run keeps its work


def try_map(
    work: Callable[[T], R], items: Sequence[T], description: str, unit: str = "images"
) -> Iterator[R | UnreadableImage]:
    """Yield each result or its error, in order. The work runs on threads, with a progress bar."""
    # Handing a thread one small file at a time costs more than the work.
    batches = batched(items, min(64, 1 + len(items) // (16 * cores())))
    results = thread_map(lambda batch: [attempt(work, item) for item in batch], batches)
    return track(chain.from_iterable(results), description, len(items), unit)


def cached_map(
    table_name: str,
    work: Callable[[T], bytes],
    items: Mapping[str, T],
    description: str,
    unit: str = "images",
) -> dict[str, bytes | UnreadableImage]:
    """Return each key's result, cached. A change to `work` needs a new `table_name`.

    Failures and empty results are not kept: installing an extra, or more time, may mend them.
    """
    if not items:
        return {}
    table = Table("data", table_name)
    found: dict[str, bytes | UnreadableImage] = {**table.get(list(items))}
    if new := [key for key in items if key not in found]:
        results = try_map(work, [items[key] for key in new], description, unit)
        for batch in batched(zip(new, results, strict=True), _SAVE_EVERY):
            table.put({key: value for key, value in batch if value and isinstance(value, bytes)})
            found.update(batch)
    return found
