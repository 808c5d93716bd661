"""What search adds to a reward. Read `agency` (Eq. 4); `comparisons` has its alternatives."""

from cdwm.model.bonus.agency import AgencyBonus
from cdwm.model.bonus.base import Bonus, Transitions
from cdwm.model.bonus.comparisons import ConstantBonus, CuriosityBonus, NoveltyBonus

__all__ = ["AgencyBonus", "Bonus", "ConstantBonus", "CuriosityBonus", "NoveltyBonus", "Transitions"]
