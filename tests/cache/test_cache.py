import errno
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up import python

from fewlabel.atomic_write import replacing
from fewlabel.cache import CacheEntry, Table, cache_usage, clear_cache, digest, file_digest
from fewlabel.cache.entries import LEDGER
from fewlabel.cache.eviction import trim
from fewlabel.errors import FewlabelError


@given(st.binary(), st.binary(min_size=1), st.binary())
def test_a_digest_knows_where_its_parts_end(a, b, c):
    assert digest(a + b, c) != digest(a, b + c)


def test_a_file_has_the_digest_of_its_content(tmp_path):
    content = bytes(range(256)) * 9000
    (tmp_path / "file").write_bytes(content)
    assert file_digest(tmp_path / "file") == digest(content)


def test_a_damaged_entry_reads_as_missing():
    table = Table("test", "entry")
    table.put({"a": b"first value", "b": b"second value"})
    table.path.write_bytes(table.path.read_bytes().replace(b"first", b"wrong"))
    assert table.get(["a", "b", "c"]) == {"b": b"second value"}


def test_a_damaged_file_starts_again():
    table = Table("test", "file")
    table.path.write_bytes(b"not a database" * 500)
    assert table.get(["a"]) == {}
    table.put({"a": b"1"})
    assert table.get(["a"]) == {"a": b"1"}


def test_writers_share_a_table():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: Table("test", "shared").put({str(n): bytes([n])}), range(40)))
    assert len(Table("test", "shared").get([str(n) for n in range(40)])) == 40


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("FEWLABEL_CACHE", str(tmp_path))
    return tmp_path


def stored(part, name, size, days_ago):
    path = CacheEntry(part, name).path
    if part == "runs":
        path.mkdir()
    (path / "plan.json" if part == "runs" else path).write_bytes(bytes(size))
    os.utime(path.parents[1] / LEDGER / part / name, (time.time() - 86400 * days_ago,) * 2)
    return path


def test_the_least_recently_used_go_first_and_unfinished_runs_last(root):
    ages = {"a": 3, "b": 1, "c": 5, "d": 2}
    paths = {name: stored("graphs", name, 100, age) for name, age in ages.items()}
    paths |= {"stale": stored("runs", "stale", 100, 40), "run": stored("runs", "run", 100, 6)}
    CacheEntry("graphs", "c")  # used again

    def left(limit, since):
        trim(root, limit, since)
        return [name for name, path in paths.items() if path.exists()]

    assert left(600, time.time() + 1) == list(paths)
    assert left(450, time.time() + 1) == ["b", "c", "stale", "run"]
    assert left(300, time.time() + 1) == ["c", "stale", "run"]
    assert left(0, time.time() - 60) == ["c", "run"]


def test_what_another_process_holds_stays_until_it_is_killed(root):
    code = (
        "from fewlabel.cache import Table\n"
        "table = Table('features', 'busy'); table.put({'a': b'1'}); print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as other:
        other.stdout.readline()
        assert clear_cache(runs=True) == 0
        other.kill()
    assert clear_cache() > 0
    assert not any((root / "features").iterdir())


def test_a_process_trims_when_it_ends_but_keeps_what_it_used(root, monkeypatch):
    old = stored("graphs", "old", 5000, 1)
    monkeypatch.setenv("FEWLABEL_CACHE_LIMIT", "1kB")
    python("from fewlabel.cache import Table; Table('features', 'new').put({'a': b'1'})")
    assert not old.exists()
    assert Table("features", "new").get(["a"]) == {"a": b"1"}
    monkeypatch.setenv("FEWLABEL_CACHE_LIMIT", "lots")
    with pytest.raises(FewlabelError, match="such as 500MB"):
        cache_usage()


def test_clearing_leaves_other_files_and_unfinished_runs(root):
    hexes = "0123456789abcdef" * 2
    names = ["notes.txt", "data/a.sqlite", f"runs/{hexes}/best.pt", f"graphs/{hexes}.onnx"]
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("mine")
    graph, run = stored("graphs", "g.onnx", 700, 0), stored("runs", "r", 30, 0)
    unfinished = replacing(graph)  # as a killed writer leaves it
    unfinished.__enter__().write_bytes(bytes(5))
    assert cache_usage().parts == {"graphs": 705, "runs": 30}
    assert (clear_cache(), run.exists()) == (705, True)
    assert clear_cache(runs=True) == 30
    files = {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_file()}
    assert files == set(names)


def test_two_runs_in_one_folder_do_not_delete_it_under_each_other(root):
    first, second = CacheEntry("runs", "same"), CacheEntry("runs", "same")
    first.path.mkdir()
    first.discard()
    assert second.path.exists()
    second.discard()
    assert not second.path.exists()


def test_predict_works_without_a_writable_cache(colour_model, colours, tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "tmp").mkdir()
    places = {"FEWLABEL_CACHE": str(tmp_path / "file/cache"), "TMPDIR": str(tmp_path / "tmp")}
    command = [sys.executable, "-m", "fewlabel", "predict", colour_model, colours / "test/red"]
    done = subprocess.run(command, env=os.environ | places, capture_output=True, text=True)
    assert done.stdout.count("\tred\t") == 5, done.stderr
    assert done.stderr.count("cannot be written") == 1
    assert not list((tmp_path / "tmp").glob("fewlabel*"))


def test_a_read_only_cache_still_serves(root, tmp_path, monkeypatch):
    def refuse(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    Table("features", "old").put({"a": b"1"})
    mounted = shutil.copytree(root, tmp_path / "mounted", ignore=shutil.ignore_patterns("mounted"))
    before = file_digest(mounted / "features/old.sqlite")
    monkeypatch.setenv("FEWLABEL_CACHE", str(mounted))
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # permissions would not hold root back
    Table("features", "old").put({"b": b"2"})
    assert Table("features", "old").get(["a", "b"]) == {"a": b"1", "b": b"2"}
    assert file_digest(mounted / "features/old.sqlite") == before
