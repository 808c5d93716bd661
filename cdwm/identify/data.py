"""Transitions from wherever they come: arrays, a data frame, a file or a toy world."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from cdwm.devices.arrays import Array
from cdwm.errors import InputError, did_you_mean
from cdwm.identify import cells
from cdwm.identify.cells import NOOP_NAMES, Coding
from cdwm.identify.episodes import is_clock, read_episodes, successive_rows
from cdwm.identify.layout import Asked, Layout, check_limit, check_not_weights, find_layout
from cdwm.runs.experience import Experience
from cdwm.tables import MAX_CELLS, MAX_ROWS, Table, TooLarge, name_key, parse_table, read_text

_MAX_INPUTS, _MAX_INPUT_CELLS = 512, 5 * MAX_CELLS  # once each category has its own column


@dataclass(frozen=True, eq=False)
class Data:
    """A table of outcomes fits in too: its state is 0, and its next state is the outcome."""

    state: Array  # [rows, dimensions]
    action: Array  # [rows], indices into `labels`
    next_state: Array  # [rows, dimensions]
    names: list[str]  # of the dimensions
    labels: list[str]  # of the actions
    inputs: Array  # [rows, inputs], what the model sees: any state, then the covariates
    state_codings: list[Coding]  # none in a table of outcomes
    covariates: list[Coding]
    episode: Array | None  # [rows], numbered from 0
    layout: Layout
    source: Any = None  # a toy world's sample, which knows the truth

    @property
    def input_names(self) -> list[str]:
        return _names(self.state_codings + self.covariates)

    def find_action(self, action: Any) -> int | None:
        keys, wanted = [name_key(label) for label in self.labels], name_key(cells.label(action))
        return keys.index(wanted) if wanted in keys else None

    def find_noop(self, noop: Any) -> int | None:
        """The no-op's index: the action so named, or by default one with a usual name for it."""
        if noop is None:
            # Alone, N may be north and F forward.
            is_boolean = list(map(name_key, self.labels)) in (["n", "y"], ["f", "t"])
            found = (i for name in NOOP_NAMES if (i := self.find_action(name)) is not None)
            return 0 if is_boolean else next(found, None)
        index = self.find_action(noop)
        hint = did_you_mean(str(noop), self.labels, cutoff=0.7)
        if index is None and hint and not str(noop).isdigit():
            raise InputError(f"No row has the action {noop!r}.{hint}")
        return index

    def as_inputs(self, rows: Any) -> Array:
        """A user's array or data frame as `[rows, inputs]`.

        Given the state alone, the covariates are held at their means.
        """
        if hasattr(rows, "columns"):
            table, codings = Table.of_frame(rows), self.state_codings
            names = [name.strip() for name in table.header]
            if not codings or any(coding.name in names for coding in self.covariates):
                codings = codings + self.covariates
            for coding in codings:
                if coding.name not in names:
                    raise InputError(f"Column {coding.name!r} is missing.")
            coded = [(names.index(coding.name), coding) for coding in codings]
            rows = _side_by_side(cells.encode(table, coded), len(table.rows))
        rows, width = np.asarray(rows, float), self.inputs.shape[1]
        widths = (width, len(self.names)) if self.state_codings else (width,)
        if rows.ndim < 2 and (rows.size in widths or 1 in widths):
            rows = rows.reshape(-1, rows.size if rows.size in widths and 1 not in widths else 1)
        if rows.ndim != 2 or rows.shape[1] not in widths:
            raise InputError(f"States must have shape (rows, {width}), not {rows.shape}.")
        means = self.inputs[:, rows.shape[1] :].mean(0)
        return np.hstack([rows, np.tile(means, (len(rows), 1))])


def as_data(
    source: Any,
    action: Any = None,
    next_state: Any = None,
    ignore: Collection[str] = (),
    outcome: str | Collection[str] | None = None,
    episode: str | None = None,
    noop: Any = None,
    covariate: str | Collection[str] = (),
    decimal: str | None = None,
) -> Data:
    asked = Asked("action", _listed(outcome), episode, _listed(ignore), _listed(covariate), decimal)
    if isinstance(action, str) and next_state is None:
        asked = asked._replace(action=action)
    elif action is not None or next_state is not None:
        return _from_table(_table_of_arrays(source, action, next_state), asked, noop)
    if isinstance(source, str | os.PathLike):
        text = read_text(Path(source).expanduser())
        return _from_table(parse_table(text, asked.is_header), asked, noop)
    source = source.columns() if isinstance(source, Experience) else source
    # A `toy_envs.Transitions`, which we do not import. `hasattr` would compute the whole truth.
    if "true_effects" in dir(source):
        arrays = source.state, source.action, source.next_state
        truth = None if asked.outcomes else source
        return _from_table(_table_of_arrays(*arrays, source.names), asked, noop, truth)
    if not hasattr(source, "items"):
        raise InputError(
            "Give a data frame, a file, a toy world's sample, or the three arrays "
            f"state, action and next_state, not one {type(source).__name__}."
        )
    return _from_table(Table.of_frame(source), asked, noop)


def _listed(names: str | Collection[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else [] if names is None else list(map(str, names))


def _table_of_arrays(state: Any, action: Any, after: Any, names: Sequence[str] = ()) -> Table:
    names = names or [str(name) for name in getattr(state, "columns", ())]
    state, action, after = np.asarray(state), np.asarray(action), np.asarray(after)
    if action.shape[1:] == (1,):
        action = action[:, 0]
    if state.shape != after.shape or state.ndim not in (1, 2) or action.shape != state.shape[:1]:
        raise InputError(
            "state and next_state must be (rows, dimensions) and action (rows,), not "
            f"{state.shape}, {after.shape} and {action.shape}."
        )
    columns = [*np.atleast_2d(state.T), *np.atleast_2d(after.T), action]
    names = names or [f"s{i}" for i in range(len(columns) // 2)]
    header = [*names, *(f"next_{name}" for name in names), "action"]
    return Table(header, columns, range(len(action)))


def _from_table(table: Table, asked: Asked, noop: Any, source: Any = None) -> Data:
    count = len(table.rows)
    if count > MAX_ROWS or count * len(table.header) > MAX_CELLS:
        raise TooLarge
    if not count:
        raise InputError("The table has no rows.")
    layout = find_layout(table, asked)
    codings = _choose_codings(table, layout)
    encoded = cells.encode(table, list(codings.items()), asked.decimal)
    values = dict(zip(codings, encoded, strict=True))
    episode = None if layout.episode is None else read_episodes(table, layout.episode)

    # Row `now[i]` gives transition i its action, `before` and covariates; row `then[i]`, `after`.
    now = then = np.arange(count)
    before, after = [x for x, _ in layout.pairs], layout.outcomes or [x for _, x in layout.pairs]
    covariates = [index for index in layout.others if index in codings]
    for index in [i for i in covariates if not np.ptp(values[i], axis=0).any()]:
        layout.notes.append(f"Column {codings[index].name!r} never varies, and was not used.")
        covariates.remove(index)
    if episode is not None and not after:
        timed = [index for index in covariates if is_clock(codings[index].name)]
        clocks = {index: values[index][:, 0] for index in timed if not codings[index].categories}
        now, then = successive_rows(table, episode, clocks, layout)
        changing = (i for i in covariates if (values[i][now] != values[i][then]).any())
        before = after = [index for index in changing if index not in timed]
        covariates = [index for index in covariates if index not in before]
        if not before:
            raise InputError(
                f"No state column changes within an episode of {asked.episode!r}. "
                "Give --episode the column that is the same on all of a trajectory's rows."
            )
    for index in covariates:
        name, kind, _ = codings[index]
        if kind == "numbers" and name_key(name) not in map(name_key, asked.covariates):
            check_not_weights(name, values[index][:, 0])
    names = _names([codings[index] for index in before or after])
    check_limit(len(names), "state columns" if before else "outcomes")
    check_limit(len(covariates), "covariates")
    if layout.pairs and covariates:
        message = (
            f"Used as covariates, having no 'next_' column: "
            f"{', '.join(repr(codings[index].name) for index in covariates)}. That is right for "
            "what was known before the action. Give --ignore only what the action itself changed."
        )
        layout.doubts.append(("covariates", message))

    def gather(columns: list[int], rows: Array) -> Array:
        return _side_by_side([values[index][rows] for index in columns], len(rows))

    inputs, next_state = gather(before + covariates, now), gather(after, then)
    labels, actions = cells.read_actions(table, layout.action, now, noop)
    _note_spellings(table, layout.action, layout)
    return Data(
        state=inputs[:, : len(names)] if before else np.zeros_like(next_state),
        action=actions,
        next_state=next_state,
        names=names,
        labels=labels,
        inputs=inputs,
        state_codings=[codings[index] for index in before],
        covariates=[codings[index] for index in covariates],
        episode=None if episode is None else np.unique(episode[now], return_inverse=True)[1],
        layout=layout,
        source=source,
    )


def _choose_codings(table: Table, layout: Layout) -> dict[int, Coding]:
    """How to read each column that is used. X and next_X share one coding."""
    codings: dict[int, Coding] = {}
    for group in *layout.pairs, *((index,) for index in layout.outcomes + layout.others):
        name, is_optional = table.header[group[0]].strip(), group[0] in layout.others
        coding = cells.choose_coding(name, *(table.columns[index] for index in group))
        if coding.kind == "empty" and is_optional:
            layout.leave_out(name, "it is empty.")
            continue
        if coding.kind == "text" and is_optional:
            why = "it holds too many different words. If it bears on the outcome, group them."
            layout.leave_out(name, why)
            continue
        if is_optional and layout.pairs and (is_clock(name) or name_key(name) == "id"):
            try:  # a log's bookkeeping need not be tidy
                cells.encode(table, [(group[0], coding)])
            except InputError as error:
                layout.leave_out(name, f"it cannot be read. {error}")
                continue
        if coding.kind in ("empty", "text"):
            coding = Coding(name, "numbers")  # so that reading names the first bad cell
        if not is_optional:  # a missing result is no category
            coding = coding.without_blanks()
        codings |= dict.fromkeys(group, coding)
        if coding.kind != "numbers" and len(coding.categories) != 1:
            layout.notes.append(f"Column {name!r} was read as {coding.description}.")
        if coding.categories:
            _note_spellings(table, group[0], layout)
    width = len(_names(list(dict.fromkeys(codings.values()))))
    check_limit(width, "columns, counting each category as one", _MAX_INPUTS)
    if width * len(table.rows) > _MAX_INPUT_CELLS:
        raise InputError(
            f"With a column for each category there are over {_MAX_INPUT_CELLS:,} cells. "
            "Group the categories, or fit a random sample of the rows."
        )
    return codings


def _note_spellings(table: Table, index: int, layout: Layout) -> None:
    if both := cells.merged_spellings(table.columns[index]):
        message = (
            f"In column {table.header[index]!r}, {both[0]!r} and {both[1]!r} were read as the "
            "same. If they differ, rename one."
        )
        layout.doubts.append(("spellings", message))


def _names(codings: list[Coding]) -> list[str]:
    return [name for coding in codings for name in coding.names]


def _side_by_side(blocks: list[Array], rows: int) -> Array:
    return np.hstack([np.empty((rows, 0)), *blocks])
