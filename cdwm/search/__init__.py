"""Algorithm 2: batched tree search. It sees a root and a step function, never the model."""

from cdwm.search.interface import Noise, Plan, Root, Step
from cdwm.search.mcts import MCTS

__all__ = ["MCTS", "Noise", "Plan", "Root", "Step"]
