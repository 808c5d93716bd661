"""From the rows of a score table to one score for each run."""

import re
from pathlib import Path
from statistics import fmean

import pandas as pd

from cdwm.envs.atari import misspelt_game
from cdwm.errors import InputError
from cdwm.reports import checks
from cdwm.reports.cells import NO_SCORE, SPREAD, atari_game, plain, words_of
from cdwm.reports.checks import Cell
from cdwm.reports.columns import NAMES, OUR_OWN, STATISTIC, ColumnRoles, ReadOptions, listed
from cdwm.reports.json_tables import read_json_table
from cdwm.reports.limits import COMBINATIONS, LIMITS, SCORES, check_limit, over_limit
from cdwm.reports.scores import scores_frame
from cdwm.tables import Table, TooLarge, name_key, parse_table, read_count, read_numbers, read_text

_MOST_ROWS, _MOST_COLUMNS = LIMITS[SCORES] + 100, 1_000  # some rows may be summaries
_MONITOR_EPISODES = 100  # as in Stable-Baselines3's own logs
_SUMMARY = re.compile(
    r"(geo)?means?|medians?|iqm|average|avg|total|sum|hns|optimality|super(human)?|human|"
    r"normali[sz]ed|normed|sota|best|notes?|source|overall|aggregates?|wins|rank|std"
)
_IN_A_SUMMARY = re.compile(
    r"scores?|games?|tasks?|gap|number|num|no|n|of|over|across|all|above|than|level|interquartile|"
    r"geometric|atari|k|pct|percent|rewards?|returns?|performance|results?|in|the|dev"
)
_OF_METHODS = "mean", "median", "average", "avg", "iqm", "std"  # a method may well be `low`
_NO_NAME = "null", "NULL", "None", "nan", "NaN", "NA", "N/A", "<NA>", "#N/A"
_AN_ID = re.compile(r"-v\d+$|^<.*>$")  # Gymnasium's, or a run's name for a function


def read_scores(path: Path, notes: list[str], options: ReadOptions | None = None) -> pd.DataFrame:
    """Columns named Random and Human come back as methods of those names."""
    options = options or ReadOptions()
    try:
        if path.suffix.lower() == ".json":
            table = read_json_table(path)
        else:
            table = parse_table(read_text(path), options.is_header, _MOST_ROWS)
    except TooLarge:  # whose advice is for fitting a model
        raise over_limit(SCORES) from None
    if table.header[:3] == ["r", "l", "t"] and table.rows:
        table = _monitored_run(table, path, notes)
    return scores_of(table, path, notes, options)


def _monitored_run(table: Table, path: Path, notes: list[str]) -> Table:
    """A monitor file has a row for each training episode of one run."""
    returns = read_numbers(table.columns[0], lambda i: f"Row {table.rows[i]}", ",", "point")
    last, method = returns[-_MONITOR_EPISODES:], path.resolve().parent.name
    notes.append(
        f"{path} is one run of {method}, scored on its last {len(last)} training episodes."
    )
    cells = [[method], [path.name], [repr(fmean(last))]]
    return Table(["method", "seed", "score"], cells, table.rows[-1:])


def scores_of(table: Table, path: Path, notes: list[str], options: ReadOptions) -> pd.DataFrame:
    if len(table.header) > _MOST_COLUMNS:
        raise InputError(f"It has over {_MOST_COLUMNS:,} columns. Give each score a row.")
    table = _selected(_tidied(table), options)
    layout = ColumnRoles(table, options)
    cells, hints = _cells(layout, path.stem, options)
    if not cells:
        raise InputError(" ".join(["It holds no scores.", *map(_sentence, layout.remarks)]))
    checks.check_unread(cells, layout)
    checks.check_run_names(cells, layout, options)
    checks.check_is_a_score(layout, path.stem)
    checks.check_checkpoints(cells := _lengths_or_checkpoints(cells, layout, options), layout)
    cells = _last_checkpoints(cells, layout)

    def place(index: int) -> str:
        cell = cells[index]
        return f"Row {table.rows[cell.row]} ({cell.method}, {cell.game})"

    texts, marks = [SPREAD.sub("", cell.text) for cell in cells], (table.delimiter, options.decimal)
    values = read_numbers(texts, place, *marks, hints=hints, remarks=layout.remarks)
    if abs(values).max() > 1e100:  # its square must be finite too
        raise InputError(f"{place(int(abs(values).argmax()))} is too large to be a score.")
    if any(SPREAD.search(cell.text) for cell in cells):
        layout.remarks.append("what follows ± was not read. Intervals need each run's score.")
    # With one column of scores, a game may have many rows. Otherwise a repeat is a mistake.
    a_run_a_row = len(layout.roles["score"]) == 1
    commits = dict(zip(layout.keys, table.columns, strict=True)).get("commit")
    scores = scores_frame(
        method=[cell.method for cell in cells],
        game=[cell.game for cell in cells],
        seed=[cell.seed or f"in row {table.rows[cell.row]}" * a_run_a_row for cell in cells],
        value=values,
        steps=[cell.steps or 0 for cell in cells],
        source=[f"{path}, row {table.rows[cell.row]}" for cell in cells],
        commit=[commits[cell.row] for cell in cells] if commits else "",
        study=path.stem if OUR_OWN.issubset(layout.keys) else "",
    )
    checks.check_methods(scores, layout)
    notes += [f"{path}: {remark}" for remark in layout.remarks]
    return scores


def _selected(table: Table, options: ReadOptions) -> Table:
    """The rows that `where` asks for."""
    for index, key in enumerate(map(name_key, table.header)):
        if (wanted := options.where.get(key)) is not None:
            kept = [row for row, cell in enumerate(table.columns[index]) if cell == wanted]
            if not kept:
                raise InputError(f"No row has {wanted!r} in column {table.header[index]!r}.")
            *columns, rows = ([x[row] for row in kept] for x in (*table.columns, table.rows))
            table = table._replace(columns=columns, rows=rows)
    return table


def _sentence(remark: str) -> str:
    return remark[0].upper() + remark[1:]


def _tidied(table: Table) -> Table:
    """Without markup, and without the rule under a Markdown header."""
    rows = {
        line: cells
        for line, *cells in zip(table.rows, *table.columns, strict=True)
        if not re.fullmatch(r"[-: ]*", "".join(cells))
    }
    for line, cells in rows.items() if table.delimiter == " " else ():
        if not cells[-1] and any(cells[1:]):  # its cells would be under the wrong names
            raise InputError(
                f"Row {line} has fewer cells than the header. If a name has a space in it, "
                "separate the cells with tabs or commas."
            )
    columns = [[plain(cells[i]) for cells in rows.values()] for i in range(len(table.header))]
    return Table(list(map(plain, table.header)), columns, list(rows), table.delimiter)


def _cells(
    layout: ColumnRoles, file_name: str, options: ReadOptions
) -> tuple[list[Cell], list[str]]:
    """The scores, and the figures of the summary rows."""
    table, roles = layout.table, layout.roles
    given = {
        role: list(map(" ".join, zip(*(table.columns[i] for i in roles[role]), strict=True)))
        or [""] * len(table.rows)
        for role in NAMES
    }
    filled = [
        any(table.columns[c.at][row] for c in layout.scores) for row in range(len(table.rows))
    ]
    names = [name for name, has_scores in zip(given["game"], filled, strict=True) if has_scores]
    games = _games([*names, layout.game, *(x.game for x in layout.scores)], layout, options)
    cells, hints, skipped = [], [], []
    for row, line in enumerate(table.rows):
        name, method, seed = (given[role][row].strip() for role in ("game", "method", "seed"))
        whole_row = [column[row] for column in table.columns]
        is_text = not filled[row] and not atari_game(name) and sum(map(bool, whole_row)) < 2
        is_summary = name_key(method) in _OF_METHODS or bool(STATISTIC.fullmatch(name_key(seed)))
        if roles["game"] and name not in games:
            is_summary |= any(map(_SUMMARY.fullmatch, words_of(name or " ".join(whole_row))))
        if is_text or is_summary:
            skipped.append(f"{line} ({' '.join(filter(None, [method, name, seed]))[:30]})")
            hints += whole_row * is_summary
            continue
        for role, cell in ("game", name), ("method", method):
            is_blank = not cell or (cell in _NO_NAME and role not in options.roles.values())
            if roles[role] and is_blank:
                advice = f" If {cell} is its name, give --column NAME={role}." * bool(cell)
                raise InputError(f"Row {line} names no {role}.{advice}")
        seed = re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", seed)
        step, steps = (_count(given[role][row], role, layout, line) for role in ("step", "steps"))
        for column in layout.scores:
            text = table.columns[column.at][row]
            if text.casefold() in NO_SCORE and [column.at] != roles["score"]:
                continue
            game, at = (
                column.game or name or layout.game,
                step if column.step is None else column.step,
            )
            whose = column.method or method or file_name, games.get(game, game), column.seed or seed
            cells.append(Cell(text, row, *whose, at, steps))
        check_limit(SCORES, len(cells))
    if skipped:
        layout.remarks.append(f"rows {listed(skipped)} are summaries or text and were not read.")
    return cells, hints


def _count(cell: str, role: str, layout: ColumnRoles, line: int) -> int | None:
    if not layout.roles[role] or (role == "steps" and cell.casefold() in NO_SCORE):
        return None
    if (count := read_count(cell)) is None:
        name = layout.names[layout.roles[role][0]]
        raise InputError(
            f"Row {line}, column {name!r} holds {cell[:40]!r}, not a number of steps. "
            "Fix it, or give the column another role with --column NAME=ROLE."
        )
    return count


def _is_summary(name: str) -> bool:
    """`Mean human-normalised score` is one, and `best-arm` is not."""
    words = [word for word in words_of(name) if not _IN_A_SUMMARY.fullmatch(word)]
    return bool(words) and all(map(_SUMMARY.fullmatch, words))


def _games(names: list[str], layout: ColumnRoles, options: ReadOptions) -> dict[str, str]:
    """The standard name of each Atari game, and any other task's own. Summaries are left out."""
    distinct = dict.fromkeys(filter(None, names))
    check_limit(COMBINATIONS, len(distinct))
    games, tasks = {}, []
    cutoff = 0.7 if any(map(atari_game, distinct)) else 0.85
    for name in distinct:
        if game := atari_game(name):
            games[name] = game
        elif name in options.tasks or _AN_ID.search(name):
            games[name] = name
        elif not _is_summary(name):
            doubt = misspelt_game(name, cutoff)
            if " " in name and any(map(_SUMMARY.fullmatch, words_of(name))):
                doubt = " If it is a summary, delete it."
            if doubt:
                table, at = layout.table, layout.roles["game"]
                row = f"Row {table.rows[table.columns[at[0]].index(name)]}" if at else "The table"
                raise InputError(
                    f"{row} has an unknown game, {name!r}.{doubt} If it is another task, "
                    "name it with --task."
                )
            games[name] = name
            tasks.append(name)
    if tasks:
        layout.remarks.append(f"these were read as tasks outside Atari: {listed(tasks)}.")
    return games


def _lengths_or_checkpoints(
    cells: list[Cell], layout: ColumnRoles, options: ReadOptions
) -> list[Cell]:
    """A column `steps` gives the runs' lengths, unless every run is there with several."""
    lengths: dict[tuple[str, str, str], set[int | None]] = {}
    for cell in cells:
        lengths.setdefault(cell[2:5], set()).add(cell.steps)
    are_curves = all(len(own) > 1 and None not in own for own in lengths.values())
    if not are_curves or layout.roles["step"] or "steps" in options.roles.values():
        return cells
    layout.remarks.append(
        "column 'steps' was read as checkpoints. For runs' lengths, give --column steps=steps."
    )
    return [cell._replace(step=cell.steps, steps=None) for cell in cells]


def _last_checkpoints(cells: list[Cell], layout: ColumnRoles) -> list[Cell]:
    """A run's score is that of its last checkpoint, never of its best."""
    last: dict[tuple[str, str, str], int] = {}
    longest: dict[str, int] = {}
    for _, _, method, game, seed, step, _ in cells:
        if step is not None:
            last[method, game, seed] = max(step, last.get((method, game, seed), 0))
            longest[method] = max(step, longest.get(method, 0))
    kept = [cell for cell in cells if cell.step in (None, last.get(cell[2:5]))]
    if earlier := len(cells) - len(kept):
        layout.remarks.append(
            f"each run's last checkpoint is its score, and {earlier:,} earlier ones were not read."
        )
    in_steps = all("step" in layout.keys[index] for index in layout.roles["step"])
    short = []
    for index, cell in enumerate(kept):
        if cell.step is not None and not cell.steps:
            # A log is often written when an episode ends, and so a little before the run does.
            is_short = cell.step < 0.9 * longest[cell.method]
            short += [str(layout.table.rows[cell.row])] * is_short
            if in_steps:
                kept[index] = cell._replace(steps=cell.step if is_short else longest[cell.method])
    if short:
        layout.remarks.append(f"the runs in rows {listed(short)} end well before the others.")
    return kept
