import pytest

from pipeline.errors import UsageError
from pipeline.settings import InputPath, Settings, load_settings


class Item(Settings):
    name: str
    path: InputPath | None = None


class Example(Settings):
    threshold: float = 0.5
    items: list[Item]
    main: Item = Item(name="main")


def load(tmp_path, text):
    (tmp_path / "example.yaml").write_text(text)
    return load_settings(tmp_path / "example.yaml", Example)


def test_names_stay_text_and_numbers_are_numbers(tmp_path):
    text = "threshold: 1e-5\nitems:\n- name: 010\n  path: a.bed\n- {name: NO, path: }\n- name: null"
    example = load(tmp_path, text)
    assert example.threshold == 1e-5
    assert [item.name for item in example.items] == ["010", "NO", "null"]
    assert [item.path for item in example.items] == [tmp_path / "a.bed", None, None]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "items:\n- name: a\n  pth: b\n",
            "line 3: unknown key 'pth'; the nearest valid key is 'path'",
        ),
        ("items: []\nthreshold: 1\nitems: []\n", "line 3: 'items' is also on line 1"),
        ("threshold: 1\nitems:\n- path: a\n", "line 3: items.name is missing"),
        ("items: []\nthreshold: high\n", "line 2: threshold is 'high'"),
        ("items: []\npath: a\n", "line 2: unknown key 'path'; it belongs under 'main'"),
        ("items: a\n", "line 1: items should be a list"),
        ("items:\n\t- name: a\n", "line 2: not YAML"),
        ("items: &a [*a]\n", "nested without end"),
        ("# nothing\n", "empty"),
    ],
)
def test_mistakes_name_their_line(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        load(tmp_path, text)
