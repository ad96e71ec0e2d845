"""What is kept between runs, and how it is kept within a limit."""

from fewlabel.cache.digests import digest, file_digest, file_stamp
from fewlabel.cache.entries import CacheEntry, cache_folder
from fewlabel.cache.eviction import cache_usage, clear_cache
from fewlabel.cache.table import Table

__all__ = [
    "CacheEntry",
    "Table",
    "cache_folder",
    "cache_usage",
    "clear_cache",
    "digest",
    "file_digest",
    "file_stamp",
]
