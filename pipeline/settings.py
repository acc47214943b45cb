"""YAML files to validated settings, with errors that name the line."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import ErrorDetails, PydanticCustomError

from pipeline.errors import UsageError, require_file, require_local

MAX_BYTES = 4 * 2**20
MAX_VALUES = 1_000_000  # Aliases can expand a small file without end.

_MAX_ENTRY_LINES = 30  # More than a command takes, at a word a line.
_SAME_KEY = 0.82  # By difflib's ratio: one slip in six letters gives 0.83, and two give 0.67.

type _Place = tuple[str | int, ...]


class Settings(BaseModel):
    """A section of a YAML file. A key that it does not declare is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                raise PydanticCustomError("unknown_key", "", {"key": key, "hint": cls._hint(key)})
        return values

    @classmethod
    def _hint(cls, key: str) -> str:
        for section, field in cls.model_fields.items():
            if key in getattr(field.annotation, "model_fields", ()):
                return f"it belongs under {section!r}"
        (nearest,) = difflib.get_close_matches(key.lower(), cls.model_fields, 1, cutoff=0)
        return f"the nearest valid key is {nearest!r}"


def _from_settings_folder(path: Path, info: ValidationInfo) -> Path:
    folder: Path = info.context["folder"] if info.context else Path.cwd()
    try:
        return folder / require_local(path).expanduser()
    except (UsageError, RuntimeError) as error:  # The second is for a ~user who does not exist.
        raise ValueError(str(error)) from error


InputPath = Annotated[Path, AfterValidator(_from_settings_folder)]
"""A path that, if relative, starts at the YAML file's folder (in Python, the current one)."""

Name = Annotated[str, StringConstraints(min_length=1, max_length=200)]

AnyCase = BeforeValidator(lambda word: word.lower() if isinstance(word, str) else word)
"""Marks a choice among lower-case words that may be typed in any case."""


def load_settings[S: Settings](path: Path, model: type[S]) -> S:
    """Read a YAML file into `model`.

    Every scalar reaches the model as the text that was typed, so that `010` and `NO` stay names
    where a name is wanted and `1e-5` is a number where a number is wanted.
    """
    return _validate(_parse(_read(path), path), path, model)


def salvage_settings[S: Settings](path: Path, model: type[S]) -> S:
    """Read the keys of `model`, which all have defaults, from a file that has mistakes.

    Each top-level key is read by itself, and left out if it is at fault. One that is misspelt
    counts, unless the right spelling is there too.
    """
    try:
        text = _read(path)
    except (UsageError, OSError):
        return model()
    try:
        documents = [_parse(text, path)]
    except UsageError:
        documents = []
        for entry in re.split(rb"(?m)^(?=[^\s#-])", text):
            # The lines after a key may be the mistake, so they are given up one by one.
            lines = entry.splitlines(keepends=True)[:_MAX_ENTRY_LINES]
            for end in range(len(lines), 0, -1):
                with suppress(UsageError):
                    documents.append(_parse(b"".join(lines[:end]), path))
                    break
    mappings = (node for node in documents if isinstance(node, yaml.MappingNode))
    given = {str(key.value).lower(): value for node in mappings for key, value in node.value}
    found = {}
    for name in model.model_fields:
        for typed in difflib.get_close_matches(name, given, 1, cutoff=_SAME_KEY):
            node = yaml.MappingNode("", [(yaml.compose(name), given[typed])])
            with suppress(UsageError):
                found[name] = getattr(_validate(node, path, model), name)
    return model.model_validate(found, context={"folder": path.absolute().parent})


def _validate[S: Settings](node: yaml.Node, path: Path, model: type[S]) -> S:
    lines: dict[_Place, int] = {(): 1}
    try:
        values = _plain(node, (), lines, path)
    except RecursionError as error:
        raise UsageError(f"{path}: nested without end; check its aliases") from error
    try:
        return model.model_validate(values, context={"folder": path.absolute().parent})
    except ValidationError as error:
        place, problem = _explain(error.errors()[0])
        known = next(place[:n] for n in range(len(place), -1, -1) if place[:n] in lines)
        raise UsageError(f"{path}, line {lines[known]}: {problem}") from error


def _read(path: Path) -> bytes:
    if require_file(path).stat().st_size > MAX_BYTES:
        raise UsageError(f"{path}: a settings file may have at most {MAX_BYTES >> 20} MiB")
    return path.read_bytes()


def _parse(text: bytes, path: Path) -> yaml.Node:
    try:
        node: yaml.Node | None = yaml.compose(text, yaml.SafeLoader)
    except RecursionError as error:
        raise UsageError(f"{path}: nested too deeply; check its brackets") from error
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        remedy = "indent with spaces, and quote text that holds : or #"
        raise UsageError(f"{path}, line {line}: not YAML ({error.problem}); {remedy}") from error
    except yaml.YAMLError as error:
        raise UsageError(f"{path}: not UTF-8 text; save it as UTF-8") from error
    if node is None:
        raise UsageError(f"{path}: the file is empty; start from an example in conf/")
    return node


def _plain(node: yaml.Node, place: _Place, lines: dict[_Place, int], path: Path) -> Any:
    """A node as dicts, lists and text. Notes each key's line, and drops keys with no value."""
    if len(lines) > MAX_VALUES:
        raise UsageError(f"{path}: more than {MAX_VALUES:,} values; check its aliases")
    if isinstance(node, yaml.ScalarNode):
        return node.value
    if isinstance(node, yaml.SequenceNode):
        lines |= {(*place, i): item.start_mark.line + 1 for i, item in enumerate(node.value)}
        return [_plain(item, (*place, i), lines, path) for i, item in enumerate(node.value)]
    mapping: dict[str, Any] = {}
    for key_node, value in node.value:
        key, line = str(key_node.value), key_node.start_mark.line + 1
        if key == "<<" and isinstance(value, yaml.MappingNode):
            mapping = _plain(value, (*place, key), lines, path) | mapping
            continue
        if (*place, key) in lines:
            first = lines[*place, key]
            raise UsageError(f"{path}, line {line}: {key!r} is also on line {first}; keep one")
        lines[*place, key] = line
        if not _is_nothing(value, key):
            mapping[key] = _plain(value, (*place, key), lines, path)
    return mapping


def _is_nothing(node: yaml.Node, key: str) -> bool:
    return node.tag.endswith(":null") and not (node.value and key in ("name", "version"))


def _explain(error: ErrorDetails) -> tuple[_Place, str]:
    place = error["loc"]
    match error["type"]:
        case "unknown_key":
            key, hint = error["ctx"]["key"], error["ctx"]["hint"]
            return (*place, key), f"unknown key {key!r}; {hint}"
        case "missing":
            return place, f"{_dotted(place)} is missing; add it"
        case "model_type":
            return place, f"{_dotted(place) or 'the file'} should hold `key: value` lines"
        case "list_type" | "tuple_type":
            return place, f"{_dotted(place)} should be a list; start each item with `- `"
        case "value_error":
            return place, error["msg"].removeprefix("Value error, ")
        case _:
            typed = f" is {error['input']!r}" if isinstance(error["input"], str) else ""
            return place, f"{_dotted(place)}{typed}: {error['msg'][0].lower()}{error['msg'][1:]}"


def _dotted(place: Sequence[str | int]) -> str:
    return ".".join(key for key in place if isinstance(key, str))
