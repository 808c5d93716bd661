"""Files of earlier releases, brought to today's format as they are read.

No other module knows of them. Format 1 is that of version 0.1 and of the release before it, whose
files lack some keys. Formats 2 and 3 lack a few settings of version 0.2, and formats 3 and 4 have
one that is gone.
Each function leaves a file of today's format as it is.
"""

import hashlib
import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cdwm.config import Config, variant_name
from cdwm.envs.atari import ROMS
from cdwm.errors import InputError
from cdwm.runs.files.folder import CHECKSUMS, METRICS, WEIGHTS

FORMAT_VERSION = 5

# Settings that format 1 may lack, with the values that give the recipe that such a run had.
_ADDED_IN_0_1: dict[str, Any] = dict(
    encoder="default",
    loss="default",
    sticky_actions=0.0,
    overlap=False,
    noop_epsilon=0.0,
    hold_until_rewards=0,
    normalise_paths=False,
    rewarded_share=0.0,
    observations="shape",
    observation_keys="",
    observation_low=0.0,
    observation_high=0.0,
    reward_scale=1.0,
    bonus_in_returns=False,
)
_ADDED_IN_0_2: dict[str, Any] = dict(
    action_spread=0.5,
    blind_weight=0.0,
    distrust=0.0,
    end_idle_holds=False,
    even_changes=False,
    floor_share=0.0,
    least_tries=0.0,
    max_shrinkage=0.0,
    noop_steps=False,
    one_step_weight=0.0,
    own_anchor="hard",
    policy_smoothing=0.0,
    repeat_exponent=0.0,
    reward_emphasis=1.0,
    trace_cut=0.0,
    unbiased_bins=False,
)
ADDED_SETTINGS = _ADDED_IN_0_1 | _ADDED_IN_0_2
# How the default agent of version 0.1 differs from today's. Most recorded results are of it.
VERSION_0_1: dict[str, Any] = dict(
    _ADDED_IN_0_2, rewarded_share=0.25, importance_exponent=0.5, bonus="agency", max_shift=4
)
TINY_IN_0_1: dict[str, Any] = dict(rewarded_share=0.0, max_shift=0)
# How the defaults of version 0.2 differed from today's, while it wrote these formats.
_IN_FORMAT_4: dict[str, Any] = dict(blind_weight=0.5)
BEFORE_FORMAT_4: dict[str, Any] = dict(_IN_FORMAT_4, floor_share=0.0, max_shift=4)
# These defaults now depend on the environment or the preset, and leave a recipe's name as it is.
_ONCE_FIXED: dict[str, Any] = dict(
    observations="shape", reward_scale=1.0, greyscale=True, frame_stack=4, eval_episodes=20
)
_MINIGRID_VIEW = [7 * 7 * 20 + 4]


def check_version(found: Any, path: Path) -> None:
    if found not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {found}, and this cdwm reads up to {FORMAT_VERSION}. "
            "If a newer cdwm wrote it, upgrade."
        )


def description(found: dict[str, Any], offered: dict[str, str]) -> dict[str, Any]:
    """`run.json`. `offered` are the classes of the objects that the user now passes for parts."""
    if found["format_version"] == FORMAT_VERSION:
        return found
    stored, shape = found["config"], list(found["task"]["observation_shape"])
    config = ADDED_SETTINGS | stored
    config.pop("greedy_share", None)  # it changed only the choice of actions in training
    defaults = _IN_FORMAT_4 if found["format_version"] == 4 else BEFORE_FORMAT_4
    if "blind_weight" not in stored:
        defaults = VERSION_0_1
    if found["format_version"] == 1:
        defaults = _ONCE_FIXED | defaults
    inherited = {*found.get("inherited", ()), *(config.keys() - stored)} & config.keys()
    inherited |= {key for key in defaults if stored.get(key) == defaults[key]}
    if found["format_version"] > 1:
        return found | {"config": config, "inherited": sorted(inherited)}
    if config["observations"] == "shape":  # its task shows how the first release read them
        config["observations"] = "picture" if len(shape) == 3 else "vector"
        if found["env"] in ROMS or shape == _MINIGRID_VIEW:
            config["observations"] = "auto"
    if len(shape) == 1:  # vectors were never stacked
        config["frame_stack"] = None
    if (objects := found.get("objects")) is None:
        # The first release names them only in its method's name, unless the user chose that.
        named = dict(re.findall(r" (dynamics|bonus)=([A-Z]\w*)(?= |$)", found["method"]))
        objects = named if found["method"].startswith("CDWM") else offered
    return found | {"config": config, "objects": objects, "inherited": sorted(inherited)}


def recipe_sha256(result: dict[str, Any]) -> str | None:
    """The hash in `result.json`. One of an earlier format covers other settings than today's."""
    return result.get("recipe_sha256") if result["format_version"] == FORMAT_VERSION else None


def result(found: dict[str, Any], folder: Path, config: Config, objects: dict[str, str]) -> Any:
    """`result.json`."""
    weights, is_first_release = folder / WEIGHTS, not (folder / CHECKSUMS).exists()
    has_own_parts = objects or config.own_parts
    if found["format_version"] == 1 and is_first_release and has_own_parts and weights.is_file():
        # Its hash was taken after the evaluation, in which a user's part may have changed itself.
        return found | {"weights_sha256": hashlib.sha256(weights.read_bytes()).hexdigest()}
    return found


def checkpoint(state: dict[str, Any], run: dict[str, Any], path: Path) -> dict[str, Any]:
    """A checkpoint, given the `run.json` beside it."""
    if "run" in state and state["run"]["format_version"] != 1:
        return state
    loop, seed = state["loop"], run["config"]["seed"]
    if "run" not in state:  # it shows only its seed, which fixed the increment of this generator
        first = np.random.default_rng([seed, 0]).bit_generator.state
        if loop["rng"]["state"]["inc"] != first["state"]["inc"]:
            raise InputError(f"{path} has another seed than {seed}. Put back this run's own.")
        state["run"] = run
    generators = np.random.RandomState(seed).get_state(), random.Random(seed).getstate()
    loop = {"own": {}, "cuda_rng": None, "other_rngs": generators} | loop
    loop["learner"] = {"own": {}, "aids": {}, "bonus": None} | loop["learner"]
    loop["collector"]["reward_sizes"] = {}
    slots = *loop["replay"]["acted"].shape, run["task"]["num_actions"]
    loop["replay"] |= {"forbidden": np.zeros(slots, bool), "scale": 1.0}
    if "coverage" in loop:
        loop["coverage"].setdefault("visits", None)  # half a map would mislead
    logged = loop["monitor"]["logged"][0]
    return state | {"loop": loop, "landmarks": {METRICS: [{"step": logged}]} if logged else {}}


def recipe_name(
    config: Config,
    objects: dict[str, str],
    inherited: tuple[str, ...] = (),
    unused: Sequence[str] = (),
    has_images: bool | None = None,
) -> str:
    """`Config.method_name`, in which `CDWM 0.1` stands for the defaults of that version.

    It leaves out the `unused` settings, which do nothing in this run's environment.
    Given `has_images`, it also leaves out a `blind_weight` that is set to its usual value.
    """
    usual = Config.from_preset(config.preset)
    config = config.replace(**{key: getattr(usual, key) for key in _ONCE_FIXED if key in inherited})
    name = usual.method_name()
    if usual.blind_weight != 0 and _ADDED_IN_0_2.items() <= vars(config).items():
        name += " 0.1"
        usual = usual.replace(**VERSION_0_1 | (TINY_IN_0_1 if config.preset == "tiny" else {}))
    config = config.replace(**{key: getattr(usual, key) for key in unused})
    if has_images is not None:
        config = config.replace(blind_weight=config.blind_weight_for(has_images))
        usual = usual.replace(blind_weight=usual.blind_weight_for(has_images))
    return variant_name(name, config.changes_from(usual) | objects)
