"""Scores in JSON, laid out as a table."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from cdwm.errors import InputError
from cdwm.reports.cells import atari_game
from cdwm.reports.columns import NAMES
from cdwm.reports.limits import SCORES, check_limit
from cdwm.tables import Table, name_key, read_text

_FORMS = "Give {game: [scores]}, {method: {game: [scores]}}, or a list with an object for each run."


def read_json_table(path: Path) -> Table:
    text = read_text(path)
    try:
        # Numbers stay as they are written, like the cells of any other table.
        found = json.loads(text, object_pairs_hook=_without_repeats, parse_int=str, parse_float=str)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"It is not valid JSON: {error}.") from error
    if isinstance(found, list) and all(isinstance(run, dict) for run in found):
        check_limit(SCORES, len(found))
        header = list(dict.fromkeys(key for run in found for key in run))
        if len(header) > 100:
            raise InputError(f"Its objects have over 100 different keys. {_FORMS}")
        columns = [
            ["" if run.get(key) is None else str(run[key]) for run in found] for key in header
        ]
        return Table(header, columns, range(1, len(found) + 1))
    if isinstance(found, dict) and "format_version" in found:
        raise InputError("It is one file of a run. Give the run's folder.")
    if not isinstance(found, dict) or any(name_key(key) in NAMES["game"].split() for key in found):
        raise InputError(_FORMS)

    by_method = any(isinstance(value, dict) for value in found.values())
    games_outside = by_method and any(map(atari_game, found))
    rows: dict[str, tuple[str, str, str]] = {}
    for outer, inner in found.items() if by_method else [(path.stem, found)]:
        if not isinstance(inner, dict):
            raise InputError(f"{outer!r} does not hold an object, as the others do. {_FORMS}")
        for name, scores in inner.items():
            method, game = (name, outer) if games_outside else (outer, name)
            if method.isdecimal() and by_method:
                raise InputError(f"{method!r} may be a seed or a step, not a method. {_FORMS}")
            scores = scores if isinstance(scores, list) else [scores]
            check_limit(SCORES, len(rows) + len(scores))
            for index, score in enumerate(scores):
                rows[f"{f'{outer}/' * by_method}{name}[{index}]"] = method, game, str(score)
    columns = [[row[i] for row in rows.values()] for i in range(3)]
    return Table(["method", "game", "score"], columns, list(rows))


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(content := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"The key {key!r} is there twice.")
    return content
