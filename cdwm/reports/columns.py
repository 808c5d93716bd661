"""Which column of a score table is which."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cdwm.errors import InputError
from cdwm.reports.cells import atari_game, is_words, plain, words_of
from cdwm.tables import DECIMAL_MARKS, Table, name_key, read_count
from cdwm.validation import check_choice

REFERENCES = "random", "human"
# The names that give a column its role, the likeliest first.
NAMES = {
    "game": "game games env environment task env_id env_name game_name task_name",
    "method": "method algorithm agent model algo alg variant method_name agent_name model_name",
    "score": "score mean_score return",
    "seed": "seed run run_id trial repeat replicate",
    "steps": "steps",  # how long a run was
    "step": "step env_step env_steps agent_steps global_step timestep timesteps total_steps "
    "num_steps training_steps frame frames env_frames checkpoint ckpt iteration iter epoch",
}
ROLES = *NAMES, "ignore"
_LIKELY_SCORES = (
    "final_score eval_score scores returns reward mean_return mean_reward episode_return "
    "episode_reward eval_return mean average avg value"
)
OUR_OWN = {"cpu_seconds", "commit"}  # of the tables in `results/`
_SCORE_WORDS = {"score", "scores", "return", "returns", "reward", "rewards", "rew"}
_MEASUREMENT = re.compile(
    r"loss|length|len|lr|rate|epsilon|eps|entropy|gamma|batch|size|duration|elapsed|kl|grad|"
    r"updates|lives|temperature|params|success|accuracy|time|secs?|minutes|epochs?|episodes|fps"
)
_A_VARIANT = re.compile(r"(?i)\d|\+|(?<![a-z])(no|with|without|w/o?|low|high|small|large)(?![a-z])")
_PHASES = {"train", "training", "eval", "evaluation", "test", "best", "final", "last", "episode"}

_SPREADS = r"std|stdev|stddev|sd|se|sem|stderr|ci\d*|±|\+/?|hns|normali[sz]ed|seconds|hours"
_STATISTICS = (
    rf"{_SPREADS}|mean|average|avg|median|iqm|min|max|var|variance|err|error|low|high|lower|upper"
)
STATISTIC = re.compile(rf"{_STATISTICS}|standard_(deviation|error)|std_(dev|err)")
_BOOKKEEPING = re.compile(
    r"((n|num|number_of)_?)?(seeds|runs|episodes)|n|count|total|sum|best|rank|delta|index|#|id|"
    r"unnamed:_\d+|(wall_?|run_?)?time(stamp)?|date|fps|notes?|remarks?|comments?|commit"
)
_A_RUN = re.compile(r"(|.*?[\W_])(?:seed|run|trial)[\W_]*(\d+)\)?", re.IGNORECASE)
_A_CHECKPOINT = re.compile(r"(?:steps?[\W_]*|@ ?)?(\d.*?)[ _]?(?:steps)?", re.IGNORECASE)


def is_measurement(name: str) -> bool:
    """Whether it names something else that runs log, and so no score and no method."""
    return any(map(_MEASUREMENT.fullmatch, words_of(name)))


class ReadOptions:
    """What the user says of the tables, where they are not plain by themselves."""

    def __init__(
        self,
        columns: Mapping[str, str] | None = None,
        decimal: str | None = None,
        tasks: Iterable[str] = (),
        game: str | None = None,
        where: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(columns or {}, Mapping):
            raise InputError("columns must map names to roles, as in {'model': 'method'}.")
        for name, role in (columns or {}).items():
            if role not in ROLES:
                raise InputError(
                    f"Column {name!r} cannot be {role!r}. Give NAME=ROLE, "
                    f"where ROLE is one of {', '.join(ROLES)}."
                )
        if decimal is not None:
            check_choice("decimal", decimal, DECIMAL_MARKS)
        self.game, self.where = game, {name_key(k): str(x) for k, x in (where or {}).items()}
        self.roles = {name_key(str(name)): role for name, role in (columns or {}).items()}
        self.decimal, self.tasks = decimal, {tasks} if isinstance(tasks, str) else set(tasks)
        self.seen: set[str] = set()  # the columns of the tables so far

    def is_header(self, cells: list[str]) -> bool:
        keys = [name_key(plain(cell)) for cell in cells if cell]
        names_games = any(key in NAMES["game"].split() or key in self.roles for key in keys)
        games = len({*map(atari_game, keys)} - {None})  # a sentence may list a few, too
        if self.game and any(key in NAMES["step"].split() for key in keys):
            return len(keys) > 1
        return len(keys) > 1 and (names_games or (games > 1 and 3 * games >= len(keys)))


class ScoreColumn(NamedTuple):
    """A column of scores, and what its name says of them. Each row says the rest."""

    at: int
    method: str = ""
    game: str = ""
    seed: str = ""
    step: int | None = None


class ColumnRoles:
    """Gives each column a role, or lists it as unread. `remarks` tells of every guess."""

    def __init__(self, table: Table, options: ReadOptions) -> None:
        self.table, self.remarks = table, list[str]()
        self.names = [name or f"column {i + 1}" for i, name in enumerate(table.header)]
        self.keys = [name_key(name) for name in self.names]
        options.seen.update(self.keys)
        self.is_told = "score" in options.roles.values()  # which column holds the scores
        self.roles = {
            role: [i for i, key in enumerate(self.keys) if options.roles.get(key) == role]
            for role in ROLES
        }
        # The columns without a role so far.
        self.unread = [
            i
            for i, key in enumerate(self.keys)
            if key not in (*options.roles, *OUR_OWN) and (table.header[i] or any(table.columns[i]))
        ]
        for role in "game", "score", "method", "seed", "steps", "step":
            self._find(role, NAMES[role].split())
        self.game = "" if self.roles["game"] else options.game or ""  # for every row
        if not self.game:
            self._find_games()
        self.scores = self._find_scores()
        self._check()

    def is_words(self, index: int) -> bool:
        return is_words(self.table.columns[index])

    def is_aside(self, index: int) -> bool:
        """Whether its name says that it holds neither scores nor what sets runs apart."""
        key = self.keys[index]
        words = [word for word in re.split(r"[_/()\[\]]+", key) if word] or [key]
        if STATISTIC.fullmatch(key) or _BOOKKEEPING.fullmatch(key):
            return True
        if not self.table.header[index]:
            return not self.is_words(index)
        if any(re.fullmatch(_SPREADS, word) for word in words):
            return True
        stem = "_".join(words[:-1])  # `Ours max` beside `Ours` or `Ours mean`
        beside = {stem, f"{stem}_mean", f"{stem}_(mean)"} & {*self.keys} - {key}
        return bool(beside and STATISTIC.fullmatch(words[-1]) and words[-1] != "mean")

    def _take(self, role: str, index: int) -> None:
        self.roles[role] = [index]
        self.unread.remove(index)
        if role != "game" and self.keys[index] != role:
            self.remarks.append(f"column {self.names[index]!r} was read as the {role}.")

    def _find(self, role: str, names: list[str]) -> None:
        for index in [i for name in names for i in self.unread if self.keys[i] == name]:
            # Among columns of scores, one named Model or Agent is a method like the others.
            is_scores = role == "method" and not self.roles["score"] and self.keys[index] != role
            cells = self.table.columns[index]
            if is_scores and all(re.fullmatch(r"[\W\de]*", cell) for cell in cells):
                continue
            if not self.roles[role]:
                self._take(role, index)

    def _find_games(self) -> None:
        """A table's corner is often left blank, and some tables have a column for each game."""
        if self.roles["game"]:
            return
        for index in self.unread:
            if any(map(atari_game, self.table.columns[index][:9])):
                if atari_game(self.names[index]):
                    raise InputError("Its first row must name the columns, as in game,score.")
                return self._take("game", index)
        words = [index for index in self.unread[:1] if self.is_words(index)]
        if words and not self.roles["method"]:
            has_games = any(map(atari_game, self.names))
            self._take("method" if has_games else "game", words[0])
        if not self.roles["game"] and (self.roles["score"] or not self.roles["method"]):
            raise InputError(
                f"There is no column 'game'. {self._choose('game')} "
                "If every row is of one game, name it with --game."
            )

    def _choose(self, role: str) -> str:
        return f"Give --column NAME={role}, with one of: {listed(self.names, 30):.500}."

    def _find_scores(self) -> list[ScoreColumn]:
        names, roles = self.names, self.roles
        numeric = [i for i in self.unread if not self.is_words(i)]
        references = [ScoreColumn(i, names[i]) for i in numeric if self.keys[i] in REFERENCES]
        rest = [i for i in numeric if self.keys[i] not in REFERENCES and not self.is_aside(i)]
        if not (roles["game"] or self.game):
            scores, references = [ScoreColumn(i, game=names[i]) for i in rest], []
        elif len(roles["score"]) > 1:
            scores = [ScoreColumn(i, names[i]) for i in roles["score"]]
        else:
            if not roles["score"]:
                rest = self._without_measurements(rest)
            scores = [] if roles["score"] else self._by_their_names(rest)
            unexplained = all(self.keys[c.at] in _LIKELY_SCORES.split() for c in scores)
            if unexplained or (roles["method"] and all(c.method and not c.seed for c in scores)):
                self._find("score", _LIKELY_SCORES.split())
                scores = [ScoreColumn(i) for i in roles["score"]]
        if roles["method"] and (not scores or any(column.method for column in scores)):
            raise InputError(
                f"There is a column of methods but no column 'score'. {self._choose('score')}"
            )
        read = {column.at for column in scores + references}
        self.unread = [index for index in self.unread if index not in read]
        return sorted(scores + references)

    def _without_measurements(self, indices: list[int]) -> list[int]:
        """Of columns that may be methods, those that are. Finds the score's, if one is named so."""
        logged = (index for index in indices if is_measurement(self.names[index]))
        indices = sorted({*indices} - {i for i in logged if not _A_VARIANT.search(self.names[i])})
        words = {index: set(words_of(self.names[index])) for index in indices}
        scored = [index for index in indices if words[index] & _SCORE_WORDS]
        is_general = [words[i] <= _SCORE_WORDS | _PHASES | {"mean", "avg", "ep"} for i in scored]
        if is_general == [True] and not _A_RUN.fullmatch(self.names[scored[0]]):
            self._take("score", scored[0])
        elif any(is_general) and len({frozenset(words[i]) for i in scored}) > 1:
            raise InputError(f"Several columns may be the score. {self._choose('score')}")
        return indices

    def _by_their_names(self, indices: list[int]) -> list[ScoreColumn]:
        """Each is a method's column, unless it is named for a run or for a checkpoint."""
        names = [self.names[index] for index in indices]
        numbers = [re.sub(r"^[sr](?=\d)", "", name.lower()) for name in names]
        counted = ([str(start + i) for i in range(len(names))] for start in (0, 1))
        in_order = len(names) > 1 and numbers in counted
        columns = []
        for index, name, number in zip(indices, names, numbers, strict=True):
            checkpoint = _A_CHECKPOINT.fullmatch(name)
            step = read_count(checkpoint[1]) if checkpoint else None
            if in_order:
                columns.append(ScoreColumn(index, seed=number))
            elif run := _A_RUN.fullmatch(name):
                columns.append(ScoreColumn(index, run[1].rstrip(" _-/.,:("), seed=str(int(run[2]))))
            elif step is not None and (step % 1000 == 0 or "step" in name.lower()):
                columns.append(ScoreColumn(index, step=step))
            elif step is not None:
                raise InputError(
                    f"Column {name!r} may be a method, a seed or a step. Name it seed{step} or "
                    f"step{step}, or give --column NAME=score for each method's column."
                )
            else:
                columns.append(ScoreColumn(index, name))
        if runs := [self.names[column.at] for column in columns if column.seed]:
            self.remarks.append(f"columns {listed(runs)} were read as runs, not as methods.")
        return columns

    def _check(self) -> None:
        read = [i for role in NAMES for i in self.roles[role]] + [c.at for c in self.scores]
        for index in read:
            if self.keys.count(self.keys[index]) > 1:
                raise InputError(f"Two columns are named {self.names[index]!r}.")
        for role in "game", "steps", "step":
            if len(self.roles[role]) > 1:
                raise InputError(f"Only one column can be the {role}.")
        if self.unread:
            self.remarks.append(
                f"these columns were not read: {listed([self.names[i] for i in self.unread], 50)}. "
                "To give one a role, use --column NAME=ROLE."
            )


def listed(names: list[str], most: int = 10) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" * (len(names) > most))
