"""What one cell of a score table says: a game, a score, or some words."""

import html
import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from cdwm.envs.atari import find_game

NO_SCORE = "", "-", "--", "\u2013", "\u2014", "n/a", "na"
SPREAD = re.compile(r"\s*\(?(±|\+/?-|\$?\\pm).*")  # as in `12.5 ± 3.1`

_MARKUP = re.compile(r"</?(u|b|i|em|strong|ins)>")
_ADDED_TO_GAMES = re.compile(
    r"^(atari(57|100k)?|ale|gym)[\W_]+|\.bin$|(-ram)?(noframeskip|deterministic)?([-_]v\d+)?$"
)
_OTHER_NAMES = {
    "chopper": "ChopperCommand", "choppercmd": "ChopperCommand",
    "crazyclimb": "CrazyClimber", "jamesbond007": "Jamesbond", "kungfu": "KungFuMaster",
    "montezuma": "MontezumaRevenge", "montezumasrevenge": "MontezumaRevenge",
    "tutankhamun": "Tutankham", "upanddown": "UpNDown", "updown": "UpNDown",
}  # fmt: skip


def plain(cell: str) -> str:
    """Without the bold, the underlining and the footnote marks of a paper's table."""
    if cell.startswith(("\\textbf{", "\\underline{")):
        cell = cell.partition("{")[2].removesuffix("}")
    return _MARKUP.sub("", cell).strip("*†‡ ")


@lru_cache(1024)
def atari_game(name: str) -> str | None:
    """Also as other codebases and papers spell it: `atari_pong`, `Up and Down`."""
    name = unicodedata.normalize("NFKC", html.unescape(name))
    bare = re.sub(r"[\W_]", "", _ADDED_TO_GAMES.sub("", name.casefold()))
    return find_game(name) or find_game(bare) or _OTHER_NAMES.get(bare)


def is_words(column: Sequence[str]) -> bool:
    """Whether no cell begins like a number."""
    return not any(re.match(r"[-+\u2212.,]*\d", cell) for cell in column)


def words_of(name: str) -> list[str]:
    """`eval/meanReward (%)` has eval, mean and reward."""
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name).casefold())
