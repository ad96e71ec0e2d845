from concurrent.futures import ThreadPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from fewlabel.cache import Table, digest, file_digest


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
