"""Small files that people write by hand: settings and calibrations."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO, TextIOWrapper
from pathlib import Path
from typing import Any, TypeVar

import yaml

from wat3r_core.errors import InputError

MAX_FILE_BYTES = 1 << 20

_SEPARATING_SPACES = re.compile(r"(?:^|(?<=[:,]))[ \xa0]+", re.MULTILINE)

T = TypeVar("T")


def read_text_file(path: Path | str, kind: str, parse: Callable[[str], T]) -> T:
    """`parse` applied to the file's text. Every failure names the file as a `kind`."""
    return read_small_file(
        path, kind, lambda data: parse(TextIOWrapper(BytesIO(data), "utf-8-sig").read())
    )


def read_small_file(path: Path | str, kind: str, parse: Callable[[bytes], T]) -> T:
    with blamed_on(path, kind):
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"It is over {MAX_FILE_BYTES >> 20} MiB.")
        return parse(data)


@contextmanager
def blamed_on(path: Path | str, kind: str) -> Iterator[None]:
    """Name the file in any failure. An InputError keeps its class, and is the new one's cause."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {kind} {path} is not UTF-8 text. Save it as such.") from error
    except (InputError, yaml.YAMLError, RecursionError) as error:
        failure = type(error) if isinstance(error, InputError) else InputError
        raise failure(f"Cannot use the {kind} {path}. {error}") from error


def parse_yaml(text: str) -> Any:
    """Lists, mappings and text. The reader knows each value's type, so YAML need not guess."""
    # JSON may be indented with tabs, and text pasted from a page may hold no-break spaces.
    spaced = text.expandtabs() if text.lstrip().startswith("{") else text
    spaced = _SEPARATING_SPACES.sub(lambda spaces: " " * len(spaces[0]), spaced)
    try:
        documents = [document for document in yaml.load_all(spaced, _Loader) if document]
    except yaml.MarkedYAMLError as error:
        raise InputError(_explained(error)) from error
    except (ValueError, OverflowError) as error:  # PyYAML passes any \U escape to `chr`.
        raise InputError(f"It is not valid YAML: {error}.") from error
    if len(documents) > 1:
        raise InputError(f"It holds {len(documents)} documents, divided by '---'. Keep one.")
    return documents[0] if documents else None


def _explained(error: yaml.MarkedYAMLError) -> str:
    place = f"Line {error.problem_mark.line + 1}" if error.problem_mark else "It"
    hint = " Indent with spaces, not tabs." if "'\\t'" in str(error.problem) else ""
    return f"{place} is not valid YAML: {error.problem}.{hint}"


class _Loader(yaml.BaseLoader):
    """Passes over tags, such as OpenCV's, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            ((key, _),) = Counter(key.value for key, _ in node.value).most_common(1)
            raise InputError(f"'{key}' is given more than once. Keep one.")
        return mapping
