import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.files import atomic, file_stem


def write_folder(target, text, *, fail=False):
    with atomic(target) as draft:
        draft.mkdir()
        (draft / text).touch()
        if fail:
            raise OSError("disk full")


def test_a_folder_is_replaced_whole_or_not_at_all(tmp_path):
    write_folder(tmp_path / "results", "first")
    write_folder(tmp_path / "results", "second")
    with pytest.raises(OSError, match="disk full"):
        write_folder(tmp_path / "results", "third", fail=True)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["results", "second"]


@given(st.sets(st.text("aA./_-%2Fë =", min_size=1), min_size=20))
def test_file_stems_are_harmless_and_distinct_in_any_case(texts):
    stems = [file_stem(text) for text in texts | {"x" * 500, "..", "-"}]
    assert len({stem.casefold() for stem in stems}) == len(stems)
    assert all(re.fullmatch(r"\w[\w.-]{0,120}", stem, re.ASCII) for stem in stems)
