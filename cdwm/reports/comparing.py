"""Which runs count as one method, and how methods differ on each game."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from cdwm.envs.atari import ROMS
from cdwm.reports.references import ATARI100K_STEPS
from cdwm.reports.score_tables import Score

_LONGEST_LABEL = 40  # a longer recipe gets a number, and is spelled out in a remark


def keep_apart(runs: list[Any], notes: list[str]) -> list[Any]:
    """Rename scores and curves that share a method's name but not its length or its settings."""

    def kind(run: Any) -> tuple[int | None, str | None]:
        # A table may not give its runs' length, nor their settings unless their name does.
        steps = run.steps or (ATARI100K_STEPS if run.game in ROMS else None)
        return steps, run.recipe or (run.method if run.method.startswith("CDWM") else None)

    def group(run: Any) -> tuple[str, str]:
        # Atari games are averaged together. Other worlds may each have a budget of their own.
        return run.method.casefold(), "Atari" if run.game in ROMS else run.game

    kinds: dict[tuple[str, str], Counter[tuple[int | None, str | None]]] = {}
    for run in runs:
        kinds.setdefault(group(run), Counter())[kind(run)] += 1
    # The name stays with the longest runs, and among those with the commonest settings.
    usuals = {
        key: max(
            counts,
            key=lambda k: (k[0] or 0, (k[1] or "").casefold() == key[0], bool(k[1]), counts[k]),
        )
        for key, counts in kinds.items()
    }
    renamed, remarks, labels = [], {}, dict[str, str]()
    for run in runs:
        (steps, recipe), usual = kind(run), usuals[group(run)]
        marks, settings = [], ""
        if steps and steps != usual[0]:
            marks.append(f"{steps:,} steps" if run.steps else "length unknown")
        if recipe and usual[1] and recipe != usual[1]:
            if len(recipe) > _LONGEST_LABEL:
                marks.append(labels.setdefault(recipe, f"recipe {len(labels) + 2}"))
            else:
                marks.append("today's default" if recipe == "CDWM" else recipe)
            settings = f" Beside today's default, it is {recipe}; the others are {usual[1]}."
        name = f"{run.method} ({', '.join(marks)})" if marks else run.method
        if marks:
            remarks[name] = (
                f"Runs named {run.method} differ in length or settings, so {name} is shown apart."
                + settings
            )
        renamed.append(run._replace(method=name))
    notes += [*remarks.values(), *_pooled_on_trust(renamed)]
    return renamed


def _pooled_on_trust(runs: list[Any]) -> Iterator[str]:
    """Where a table gives no settings, only the name says that its runs belong with others."""
    origins: dict[str, set[str | None]] = {}  # None for known settings, or else the commit
    for run in runs:
        if isinstance(run, Score):
            origins.setdefault(run.method.casefold(), set()).add(None if run.recipe else run.commit)
    for key, name in {run.method.casefold(): run.method for run in runs}.items():
        if len(origins.get(key, ())) > 1:
            why = "some come from a table and some do not"
            yield (
                f"The runs of {name} are pooled by name alone: a table gives no settings, and "
                f"{why if None in origins[key] else 'their commits differ'}. "
                "If their recipes differ, rename them."
            )


def mean_interval(values: Any) -> list[float] | None:
    """The 95% t interval of the mean. None for a single value."""
    if len(values) < 2:
        return None
    margin = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return [float(np.mean(values) - margin), float(np.mean(values) + margin)]


def difference(ours: list[Score], theirs: list[Score]) -> dict[str, Any]:
    """Our mean minus theirs on one game: paired if two or more seeds match, else Welch's."""
    first, second = (
        {s.seed: s.value for s in side if s.seed.isdecimal() and "(published)" not in s.method}
        for side in (ours, theirs)
    )
    if len(gaps := [first[seed] - second[seed] for seed in first if seed in second]) > 1:
        return {"value": float(np.mean(gaps)), "interval": mean_interval(gaps), "pairs": len(gaps)}
    a, b = (np.array([score.value for score in side]) for side in (ours, theirs))
    value, interval = float(a.mean() - b.mean()), None
    if min(len(a), len(b)) > 1:
        varies = np.ptp(a) or np.ptp(b)
        bounds = (
            scipy.stats.ttest_ind(a, b, equal_var=False).confidence_interval()
            if varies
            else (value, value)
        )
        interval = list(map(float, bounds))
    return {"value": value, "interval": interval, "pairs": 0}
