import pytest

from pulling.json_paths import find, find_in_each


@pytest.mark.parametrize("path", ["a.0", ("a", "0"), ("a", 0)])
@pytest.mark.parametrize("value", [{"0": "key"}, ["place"], "text", None])
def test_a_path_finds_the_same_in_many_records_as_in_one(path, value):
    assert find_in_each([{"a": value}], path) == [find({"a": value}, path)]
