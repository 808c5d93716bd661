"""What a world model imagines, turned back into pictures. The agent itself has no decoder."""

from cdwm.dreams.result import Dream, imagine
from cdwm.dreams.vectors import VectorDream

__all__ = ["Dream", "VectorDream", "imagine"]
