"""What is kept between runs, and how it is kept within a limit."""

from fewlabel.cache.digests import digest, file_digest, file_stamp
from fewlabel.cache.entries import Entry, cache_folder
from fewlabel.cache.table import Table
from fewlabel.cache.upkeep import cache_usage, clear_cache

__all__ = [
    "Entry",
    "Table",
    "cache_folder",
    "cache_usage",
    "clear_cache",
    "digest",
    "file_digest",
    "file_stamp",
]
