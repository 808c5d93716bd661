"""The data frame that flows through reports and experiments. It has a row for each run."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from cdwm.envs.atari import ROMS
from cdwm.runs.records import Record

ATARI100K_STEPS = 100_000
_LONGEST_LABEL = 40  # a longer recipe gets a number, and is spelled out in a remark
_COLUMNS = {  # with what stands for unknown
    "method": "",
    "game": "",
    "seed": "",
    "value": np.nan,  # the final score, once the run has finished
    "steps": 0,  # of training
    "source": "",  # for messages
    "recipe": "",  # its settings
    "commit": "",  # of the code that ran, where a table gives it
    "study": "",  # the recorded study that it belongs to
    "record": None,  # its files
}


def scores_frame(**columns: Any) -> pd.DataFrame:
    return pd.DataFrame(_COLUMNS | columns)


def of_records(records: Iterable[Record]) -> pd.DataFrame:
    rows = [
        _COLUMNS
        | {"method": run.method, "game": run.env, "seed": str(run.config.seed)}
        | {"value": float(result["mean_score"]) if result else np.nan, "recipe": run.recipe}
        | {"steps": result["steps"] if result else run.config.steps, "source": str(path)}
        | {"study": path.stem if packed else "", "record": Record(path, run, result, packed)}
        for path, run, result, packed in records
    ]
    return pd.DataFrame(rows, columns=list(_COLUMNS))


class _Kind(NamedTuple):
    steps: int
    study: str
    recipe: str


def keep_apart(runs: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Rename runs that share a method's name, but not its length, its settings or its study."""

    def kind(run: Any) -> _Kind:
        # A table may not give its runs' length, nor their settings unless their name does.
        steps = run.steps or ATARI100K_STEPS * (run.game in ROMS)
        return _Kind(steps, run.study, run.recipe or run.method * run.method.startswith("CDWM"))

    def group(run: Any) -> tuple[str, str]:
        # Atari games are averaged together. Other worlds may each have a budget of their own.
        return run.method.casefold(), "Atari" if run.game in ROMS else run.game

    rows, kinds = list(runs.itertuples()), dict[tuple[str, str], Counter[_Kind]]()
    for run in rows:
        kinds.setdefault(group(run), Counter())[kind(run)] += 1

    # The name stays with the longest runs; among those, with a study's, or the commonest settings.
    def claim(key: tuple[str, str], k: _Kind) -> tuple[int, ...]:
        is_named_so = k.recipe.casefold() == key[0]
        return k.steps, bool(k.study), is_named_so, bool(k.recipe), kinds[key][k]

    usuals = {key: max(counts, key=partial(claim, key)) for key, counts in kinds.items()}
    names, remarks, labels = [], {}, dict[str, str]()
    for run in rows:
        own, usual = kind(run), usuals[group(run)]
        marks, settings = [own.study] if own.study not in ("", usual.study) else [], ""
        if own.steps and own.steps != usual.steps:
            marks.append(f"{own.steps:,} steps" if run.steps else "length unknown")
        if own.recipe and usual.recipe and own.recipe != usual.recipe:
            if len(own.recipe) > _LONGEST_LABEL:
                marks.append(labels.setdefault(own.recipe, f"recipe {len(labels) + 2}"))
            else:
                marks.append("today's default" if own.recipe == "CDWM" else own.recipe)
            settings = (
                f" Beside today's default, it is {own.recipe}; the others are {usual.recipe}."
            )
        if own.study != usual.study and not marks:
            marks.append(f"not in {usual.study}")
        names.append(f"{run.method} ({', '.join(marks)})" if marks else run.method)
        if marks:
            remarks[names[-1]] = (
                f"Runs named {run.method} differ in length, settings or study, so {names[-1]} is "
                f"shown apart.{settings}"
            )
    runs = runs.assign(method=names)
    notes += [*remarks.values(), *_pooled_on_trust(runs)]
    return runs


def _pooled_on_trust(runs: pd.DataFrame) -> Iterator[str]:
    """Where a table gives no settings, only the name says that its runs belong with others."""
    for _, own in runs.groupby(runs.method.str.casefold()):
        known = own.recipe != ""
        if not known.all() and (known.any() or own.commit.nunique() > 1):
            why = (
                "some come from a table and some do not" if known.any() else "their commits differ"
            )
            yield (
                f"The runs of {own.method.iloc[0]} are pooled by name alone: a table gives no "
                f"settings, and {why}. If their recipes differ, rename them."
            )
