"""Lists whose cells have names of their own: JSON, JSON Lines and Parquet."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeAlias

from jaxtd.annotations.tables import text
from jaxtd.annotations.tables.table import HeaderScore, Table, is_clip_name
from jaxtd.errors import JaxtdError

Json: TypeAlias = "str | bool | list[Json] | dict[str, Json] | None"  # numbers stay as they are written
_SPACE = re.compile(r"\s*")
_NO_TEXT = re.compile("[\0\ud800-\udfff]")


def parse(path: str, notes: list[str]) -> Json:
    objects, arrays, commas = text.count(path, b"{[,")
    # A row is an object, an array, or an entry of the one that holds them all.
    text.check_rows(path, max(objects, arrays - 1, (commas + 1) // (objects + arrays or 1)))
    with reading(path):
        values = list(values_in(text.read(path, notes)))
    return values[0] if len(values) == 1 else values


def tables_of(path: str, value: Json, score: HeaderScore) -> list[Table]:
    with reading(path):
        return _tables(path, None, value, score)


def table_of(path: str, records: Iterable[dict[str, Json]]) -> Table:
    """A `ValueError` from `records` says what is wrong with the file."""
    with reading(path):
        table = of_records(path, list(records))
    if not table.rows:
        raise JaxtdError(f"{path} has no rows. Export it again once something is labelled.")
    return table


@contextmanager
def reading(path: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        raise JaxtdError(f"{path} is not readable JSON: {error}. Mend it, or save the list as CSV.") from error


def as_object(value: Json) -> dict[str, Json]:
    return value if isinstance(value, dict) else {}


def objects_in(value: Json) -> list[dict[str, Json]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def read_parquet(path: str) -> list[Table]:
    import pyarrow
    from pyarrow import parquet

    try:
        with parquet.ParquetFile(path) as file:
            facts = file.metadata
            text.check_rows(path, facts.num_rows)
            text.check_bytes(path, sum(facts.row_group(n).total_byte_size for n in range(facts.num_row_groups)))
            return [of_records(path, file.read(use_threads=False).to_pylist())]
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise JaxtdError(f"{path} is not readable Parquet: {error}. Save it again, or as CSV.") from error


def values_in(content: str) -> Iterator[Json]:
    """One for JSON, and one a line for JSON Lines, whatever the suffix says."""
    decoder = json.JSONDecoder(object_pairs_hook=_object, parse_float=str, parse_int=str, parse_constant=str)
    place = 0
    while (space := _SPACE.match(content, place)) and space.end() < len(content):
        value, place = decoder.raw_decode(content, space.end())
        yield value


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"an object has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return record


def _tables(path: str, part: str | None, value: Json, score: HeaderScore) -> list[Table]:
    if isinstance(value, dict) and {"columns", "data"} <= value.keys() and isinstance(value["data"], list):
        value = [value["columns"], *value["data"]]  # pandas' orient="split"
    if isinstance(value, dict) and score(list(value)) > 1 and not any(map(_is_of_clips, value.values())):
        value = _transposed(value)
    if isinstance(value, dict) and _is_keyed(value, score):
        value = [{"key": key, **each} for key, each in value.items() if isinstance(each, dict)]
    if isinstance(value, list):
        if all(isinstance(each, dict) for each in value):
            return [of_records(path, objects_in(value), part)]
        rows = (tuple(map(_cell, each if isinstance(each, list) else [each])) for each in value)
        return [Table(path, None, part, "record").fill_with_header(enumerate(rows, 1), score)]
    if not isinstance(value, dict):
        return []
    if pairs := _pairs(value):
        return [Table(path, ("path", "label"), part, "record").fill(enumerate(pairs, 1))]
    inner = ((key if part is None else f"{part}.{key}", each) for key, each in value.items())
    return [table for key, each in inner for table in _tables(path, key, each, score)]


def _is_of_clips(value: Json) -> bool:
    """Whether it is a list of records with more than a path in each, and so a table and no column."""
    first = value[0] if isinstance(value, list) and value else None
    return isinstance(first, dict) and sum(bool(_cell(cell)) for cell in first.values()) > 1


def _is_keyed(value: dict[str, Json], score: HeaderScore) -> bool:
    """Whether there is a record under each clip's name."""
    first = next(iter(value.values()), None)
    if not (isinstance(first, dict) and all(isinstance(each, dict) for each in value.values())):
        return False
    return score(["key", *first]) > 1 or not any(
        isinstance(each, dict) or is_clip_name(key) for key, each in first.items()
    )


def _transposed(value: dict[str, Json]) -> Json:
    """Records from an object with a key for each column, as pandas writes it, or from a single record."""
    columns = {name: dict(enumerate(each)) if isinstance(each, list) else each for name, each in value.items()}
    whole = {
        name: {str(key): cell for key, cell in each.items()} for name, each in columns.items() if isinstance(each, dict)
    }
    if len(whole) < len(value):
        return [value]
    keys = next(iter(whole.values())).keys()
    if uneven := [name for name, each in whole.items() if each.keys() != keys]:
        raise ValueError(f"{uneven[0]} does not have the same rows as {next(iter(whole))}")
    return [{name: each[key] for name, each in whole.items()} for key in keys]


def _pairs(value: dict[str, Json]) -> list[tuple[str, str]]:
    """Paths and labels, from {path: label} or {label: [paths]}."""
    lists = {key: each for key, each in value.items() if isinstance(each, list)}
    nested = [*value.values(), *(item for each in lists.values() for item in each)]
    if any(isinstance(each, dict) for each in nested) or sum(isinstance(each, list) for each in nested) > len(lists):
        return []
    if len(lists) == len(value) and any(is_clip_name(_cell(each[0])) for each in lists.values() if each):
        return [(_cell(clip), _cell(label)) for label, clips in lists.items() for clip in clips]
    return [(_cell(clip), _cell(label)) for clip, label in value.items()]


def of_records(path: str, records: Sequence[dict[str, Json]], part: str | None = None) -> Table:
    flat = [dict(_flattened(record, "")) for record in records]
    header = tuple(dict.fromkeys(key for record in flat for key in record))
    if len(header) * len(flat) > 20 * sum(map(len, flat)) + 100_000:
        raise JaxtdError(f"The records of {path} hardly share their keys. Give each one `path` and `label`.")
    rows = (tuple(record.get(key, "") for key in header) for record in flat)
    return Table(path, tuple(map(_cell, header)), part, "record").fill(enumerate(rows, 1))


def _flattened(record: dict[str, Json], prefix: str) -> Iterator[tuple[str, str]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, _cell(value)


def _cell(value: object) -> str:
    """A list's items are parted by semicolons, as a CSV would have them."""
    if isinstance(value, list):
        return ";".join(map(_cell, value))
    cell = "" if value is None else str(value).strip()
    if _NO_TEXT.search(cell):
        raise ValueError(f"{cell[:60]!a} is not text")
    return cell
