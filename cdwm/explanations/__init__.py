"""What if the agent had done something else, and which of its actions mattered?"""

from cdwm.explanations.counterfactual import Episode
from cdwm.explanations.result import Explanation, WhatIf, explain

__all__ = ["Episode", "Explanation", "WhatIf", "explain"]
