"""Jobs as bytes. They pass only between the processes of one launch, and are never stored."""

import io
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import cloudpickle

_Memoised = type(lru_cache(len))


class _Packer(cloudpickle.Pickler):
    def reducer_override(self, thing: Any) -> Any:
        # An object's own `lru_cache` of a method would be looked up in its class, by name.
        if type(thing) is _Memoised and hasattr(thing.__wrapped__, "__self__"):
            return _memoised, (thing.__wrapped__, thing.cache_parameters()["maxsize"])
        return super().reducer_override(thing)


def _memoised(method: Callable[..., Any], room: int | None) -> Callable[..., Any]:
    return lru_cache(room)(method)


def pack(thing: object) -> bytes:
    file = io.BytesIO()
    _Packer(file).dump(thing)
    return file.getvalue()
