"""Small files that people write by hand: settings and calibrations."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import yaml

from wat3r_core.errors import InputError

MAX_FILE_BYTES = 1 << 20

T = TypeVar("T")


def read_text_file(path: Path | str, kind: str, parse: Callable[[str], T]) -> T:
    """`parse` applied to the file's text. Every failure names the file as a `kind`."""
    try:
        with Path(path).open(encoding="utf-8-sig") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise InputError(f"It is over {MAX_FILE_BYTES >> 20} MiB.")
        return parse(text)
    except OSError as error:
        raise InputError(f"Cannot read the {kind} {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise InputError(f"The {kind} {path} is not UTF-8 text. Save it as such.") from error
    except (InputError, yaml.YAMLError, RecursionError) as error:
        raise InputError(f"Cannot use the {kind} {path}. {error}") from error


def parse_yaml(text: str) -> Any:
    """Lists, mappings and text. The reader knows each value's type, so YAML need not guess."""
    return yaml.load(text, _Loader)


class _Loader(yaml.BaseLoader):
    """Passes over tags, such as OpenCV's, and refuses a repeated key."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            ((key, _),) = Counter(key.value for key, _ in node.value).most_common(1)
            raise InputError(f"'{key}' is given more than once. Keep one.")
        return mapping
