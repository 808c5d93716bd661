"""The notebooks' plumbing: one style, diagrams, dials and exercises that check themselves."""

from cdwm.course.drawing import DRIFT, EFFECT, GREY, diagram, panels, setup
from cdwm.course.exercises import check, expect, self_check
from cdwm.course.interaction import dial, show_gif
from cdwm.course.playing import play_in
from cdwm.course.trees import draw_tree, trace_search

__all__ = [
    "DRIFT",
    "EFFECT",
    "GREY",
    "check",
    "diagram",
    "dial",
    "draw_tree",
    "expect",
    "panels",
    "play_in",
    "self_check",
    "setup",
    "show_gif",
    "trace_search",
]
