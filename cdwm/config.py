"""Every setting of a run, in one validated dataclass. Each field is also a command-line flag."""

import math
import os
from dataclasses import Field, dataclass, field, fields, replace
from typing import Any, TypeVar, get_args

import numpy as np

from cdwm.anchors import ANCHORS
from cdwm.errors import InputError, did_you_mean
from cdwm.part_names import is_part_name, part_name, part_settings
from cdwm.presets import PRESETS
from cdwm.validation import LARGEST_SEED, check_between, check_choice, check_type

T = TypeVar("T")
PARTS = "encoder", "dynamics", "bonus", "loss"  # each may also be a user's `module:Class`
MAX_EPISODES = 100_000  # of one evaluation
_PRIORS = "agency_prior", "agency_only", "counts_only"  # the default bonus, and its two halves
_LARGEST = {int: 2**63 - 1, float: 1e30}  # for a setting that has no upper limit of its own
_COMMON = (
    "preset",
    "steps",
    "seed",
    "device",
    "eval_episodes",
    "eval_every",
    "noop",
    "frame_stack",
    "dynamics",
    "bonus",
    "simulations",
    "discount",
)
_TOPICS = {  # by the first field of each
    "preset": "The run",
    "observations": "Observations and rewards",
    "encoder": "The model",
    "bonus": "The bonus",
    "search": "Search",
    "replay_capacity": "Replay and targets",
    "loss": "The loss and the optimiser",
}
# These say how a run is carried out, and not which agent it trains.
_OF_THE_RUN = (
    "steps",
    "seed",
    "device",
    "threads",
    "precision",
    "eval_episodes",
    "log_every",
    "checkpoint_seconds",
    "compile",
    "cuda_graphs",
    "snapshot_every",
    "coverage_every",
    "eval_every",
    "tensorboard",
)


def _setting(default: T, doc: str, low: float = 0, high: float = math.inf, only: str = "") -> T:
    """`only` is the kind of world outside which it does nothing."""
    doc = f"{only}: {doc}" if only else doc
    return field(default=default, metadata={"doc": doc, "low": low, "high": high, "only": only})


def _choice(default: str, doc: str, *choices: str) -> str:
    return field(default=default, metadata={"doc": doc, "choices": choices})


@dataclass(frozen=True, kw_only=True)
class Config:
    """The defaults are the `laptop` preset; `Config.from_preset` gives the others."""

    # The run (Algorithm 1)
    preset: str = field(
        default="laptop",
        init=False,  # only `from_preset` sets it, so it never names settings that were not applied
        metadata={
            "doc": "what the other settings start from",
            "choices": tuple(PRESETS),
        },
    )
    steps: int = _setting(100_000, "agent steps of training, over all environments", 1)
    seed: int = _setting(0, "seeds the weights, the environments and every draw", 0, LARGEST_SEED)
    init: str = _setting("", "a run's folder, whose weights this run starts from and acts with")
    device: str = _setting("auto", "auto, cpu, cuda or cuda:N; auto takes CUDA if present")
    threads: int = _setting(1, "CPU threads for torch", 1, 1024)
    precision: str = _choice(
        "auto",
        "of learning; auto is bfloat16 where the hardware has it",
        "auto",
        "float32",
        "bfloat16",
    )
    compile: bool = _setting(False, "torch.compile the loss; needs a compiler, and a minute or two")
    cuda_graphs: bool = _setting(True, "on a GPU, launch each update and each search as one graph")
    overlap: bool = _setting(False, "let a GPU learn while the games step; updates then lag a step")
    num_envs: int = _setting(8, "environments played side by side", 1, 1024)
    warmup_steps: int = _setting(2_000, "random steps before learning starts", 1)
    updates_per_step: float = _setting(0.4, "learner updates per agent step", 0, 64)
    epsilon: float = _setting(0.02, "share of random actions in training (assumption iii)", 0, 1)
    noop_epsilon: float = _setting(0.02, "further share of no-ops in training", 0, 1)
    hold_until_rewards: int = _setting(
        20, "half the environments repeat random actions until this many rewards are seen"
    )
    max_hold: int = _setting(128, "most steps for which a random action is held", 1, 10**6)
    end_idle_holds: bool = _setting(True, "end a hold once it sees the same observation twice")
    least_tries: float = _setting(
        2.0, "tries of each action in a state, over the root of its visits", 0, 1e6, only="vectors"
    )
    eval_episodes: int = _setting(
        30, "whole episodes played with the final weights", 1, MAX_EPISODES
    )
    eval_every: int = _setting(0, "agent steps between rows of evaluations.csv; 0 writes none")
    tensorboard: bool = _setting(False, "also write the run's tables for TensorBoard")
    log_every: int = _setting(2_000, "agent steps between rows of metrics.csv", 1)
    checkpoint_seconds: float = _setting(180.0, "time between checkpoints")
    snapshot_every: int = _setting(
        0, "agent steps between kept copies of the weights; 0 keeps none"
    )
    coverage_every: int = _setting(0, "agent steps between rows of coverage.csv; 0 counts nothing")

    # Observations and rewards
    observations: str = _choice(
        "auto",
        "how to read them; grid is one-hot cell codes",
        "auto",
        "picture",
        "vector",
        "grid",
    )
    observation_keys: str = _setting("", "the entries to read, with commas between; empty is all")
    observation_low: float = _setting(0.0, "a picture's or grid's lowest value", -1e15, 1e15)
    observation_high: float = _setting(
        0.0, "its highest; if both are 0, the declared range is used", -1e15, 1e15
    )
    reward_scale: float | None = _setting(
        None, "multiplies the learner's rewards, not scores; unset, it suits them", 1e-12, 1e12
    )
    image_size: int = _setting(64, "side of the square that images are resized to", 16, 256)
    greyscale: bool | None = _setting(None, "drop colour from images; unset, only from Atari's")
    frame_stack: int | None = _setting(
        None, "observations that the agent sees at once; unset, 4 pictures or 1 vector", 1, 16
    )
    frame_differences: bool = _setting(
        True, "encode the last frame and the changes", only="pictures"
    )
    even_changes: bool = _setting(
        True, "keep a flash of the screen from drowning sprites", only="pictures"
    )
    noop_steps: bool = _setting(
        True, "start training's games after whole no-op steps, as evaluation does", only="Atari"
    )
    sticky_actions: float = _setting(
        0.0, "chance that a frame repeats the last action", 0, 1, only="Atari"
    )
    noop: int = _setting(-1, "index of the action that does nothing; -1 asks the environment", -1)

    # The model
    encoder: str = _choice("default", "the network from observations to latent states", "default")
    channels: tuple[int, ...] = _setting((32, 64, 64), "width of each convolution", 1)
    first_stride: int = _setting(4, "stride of the first convolution; the others have 2", 1, 4)
    kernel_size: int = _setting(3, "side of the kernels after the first, whose side is 4", 2, 4)
    latent_size: int = _setting(128, "dimensions of the latent state", 2)
    hidden_size: int = _setting(320, "width of the dynamics and of the vector encoder", 1)
    head_size: int = _setting(256, "width of the policy, value and reward heads", 1)
    head_layers: int = _setting(1, "hidden layers in each of those heads", 1, 100)
    env_gru: bool = _setting(False, "start f_env with Table 3's GRU cell")
    value_bins: int = _setting(
        51, "two-hot bins for value and reward; 1 regresses a scalar", 1, 10_001
    )
    value_limit: float = _setting(100.0, "largest value or reward that the bins can hold", 1, 1e9)
    unbiased_bins: bool = _setting(
        True, "read the bins as their mean, not their square roots' mean"
    )
    dynamics: str = _choice(
        "dual", "Eq. 3, or an ablation of it", "dual", "monolithic", "no_env", "no_agent"
    )
    anchor: str = _choice("shared", "what fixes the split between the paths (Appendix F)", *ANCHORS)
    own_anchor: str = _choice(
        "shared", "that of a DualPathDynamics of your own, if it names none", "shared", "hard"
    )
    anchor_weight: float = _setting(1.0, "weight of the penalty and ridge anchors", 0, 1e6)
    action_spread: float = _setting(
        0.01, "how much actions differ in an untrained dynamics; 0 is not at all", 0, 100
    )
    normalise_paths: bool = _setting(True, "layer-normalise the state that the dynamics reads")

    # The agency bonus (Eq. 4)
    bonus: str = _choice(
        "agency_prior",
        "the first three weigh the actions played; search adds any other at a new leaf",
        *_PRIORS,
        "agency",
        "constant",
        "curiosity",
        "novelty",
        "agency_novelty",
        "off",
    )
    bonus_weight: float = _setting(0.01, "weight of the bonus beside Q (lambda_agency)", 0, 1e6)
    bonus_half_life: float = _setting(
        50.0, "rewards found for each halving of the agency prior", 1e-3, 1e12
    )
    bonus_in_returns: bool = _setting(
        False, "explore for all future bonuses, by a value of their own"
    )
    bonus_hash_bits: int = _setting(6, "states are similar if these hash bits agree", 0, 16)

    # Search (Algorithm 2)
    search: str = _choice("gumbel", "the rule that picks actions in the tree", "gumbel", "puct")
    simulations: int = _setting(16, "simulations per action played", 1, 10_000)
    reanalyse_simulations: int = _setting(8, "simulations per reanalysed state", 1, 10_000)
    considered_actions: int = _setting(0, "Gumbel root actions; 0 means 4, or 8 from 16 actions up")
    min_value_range: float = _setting(0.05, "floor of the range that normalises Q", 1e-12, 1e9)
    floor_share: float = _setting(
        1.0,
        "that floor over the mean range of Q, down to a tenth; 0 fixes it",
        0,
        1e6,
        only="pictures",
    )
    distrust: float = _setting(
        6.0, "how soon search stops at a state where chance decides the action; 0 is never", 0, 1e6
    )
    discount: float = _setting(0.985, "gamma, per agent step", 0, 1)

    # Replay and targets
    replay_capacity: int = _setting(100_000, "agent steps kept", 1)
    pool_size: int = _setting(8_192, "replayed states reanalysed at a time", 1)
    segment_length: int = _setting(32, "consecutive states in each piece of the pool", 2)
    reanalyse_every: int = _setting(128, "updates between one pool and the next", 1)
    rewarded_share: float = _setting(
        0.0, "largest share of a pool's segments that is chosen to lead up to a reward", 0, 0.5
    )
    td_steps: int = _setting(10, "n of the n-step value target", 1, 10_000)
    td_lambda: float = _setting(0.8, "blends in shorter returns; 1 is the plain n-step one", 0, 1)
    trace_cut: float = _setting(
        4.0, "how sharply a return stops at an action that now looks bad; 0 is never", 0, 1e6
    )
    policy_smoothing: float = _setting(
        0.03, "share of the policy's target that is spread evenly over all actions", 0, 1
    )
    priority_exponent: float = _setting(
        0.5, "replay by value error to this power; 0 is uniform", 0, 10
    )
    importance_exponent: float = _setting(1.0, "how far loss weights undo the priorities", 0, 1)
    repeat_exponent: float = _setting(
        0.75, "replay a step less, by this power of how often it repeats", 0, 1, only="vectors"
    )
    max_shift: int = _setting(
        2, "pixels by which a replayed segment may shift", 0, 16, only="pictures"
    )

    # The loss (Eq. 5) and the optimiser
    loss: str = _choice("default", "your own terms, added to the others", "default")
    batch_size: int = _setting(64, "unrolls per update", 2)
    unroll_steps: int = _setting(5, "K, the steps unrolled through the dynamics", 1, 1_000)
    unroll_gradient: float = _setting(0.7, "share of the gradient that passes back a step", 0, 1)
    policy_weight: float = _setting(0.5, "weight of the policy loss", 0, 1e6)
    value_weight: float = _setting(2.0, "weight of the value loss (lambda_v)", 0, 1e6)
    reward_weight: float = _setting(
        2.0, "weight of the reward and episode-end losses (lambda_r)", 0, 1e6
    )
    reward_emphasis: float = _setting(
        3.0, "multiplies value_weight and reward_weight", 0, 1e6, only="pictures"
    )
    latent_weight: float = _setting(2.0, "weight of the next-state loss (lambda_d)", 0, 1e6)
    latent_loss: str = _choice(
        "relative",
        "squared error, plain or over the target's squared length",
        "relative",
        "squared",
    )
    blind_weight: float | None = _setting(
        None,
        "weight of the rollouts that make imagining causal; unset, 0.15 with pictures, else 0.5",
        0,
        1e6,
    )
    one_step_weight: float = _setting(
        6.0, "weight of a further next-state loss, from real states alone", 0, 1e6, only="pictures"
    )
    max_shrinkage: float = _setting(
        100.0, "most weight of the penalty on effects that prove too large", 0, 1e6, only="pictures"
    )
    spread_weight: float = _setting(
        2.0, "penalty on the squared cosine between a batch's latents", 0, 1e6
    )
    motion_weight: float = _setting(
        50.0, "weight of predicting which parts change", 0, 1e6, only="pictures"
    )
    entropy_weight: float = _setting(0.02, "reward for the policy head's entropy", 0, 1e6)
    learning_rate: float = _setting(2e-3, "AdamW's rate for the world model", 1e-12, 1)
    head_learning_rate: float = _setting(2e-3, "its rate for the policy and value heads", 1e-12, 1)
    final_rate_share: float = _setting(0.05, "both rates fall to this share of their start", 0, 1)
    decay_steps: int = _setting(100_000, "agent steps over which they fall, on a cosine", 1)
    weight_decay: float = _setting(0.1, "AdamW's decay, on weight matrices", 0, 100)
    max_gradient_norm: float = _setting(5.0, "gradients are clipped to this norm", 1e-12)
    target_rate: float = _setting(
        0.02, "how fast the agent's weights follow the learner's", 1e-6, 1
    )

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            value = value.item() if isinstance(value, np.generic) else value
            value = tuple(value) if isinstance(value, list) else value  # as JSON and TOML give it
            value = os.fspath(value) if isinstance(value, os.PathLike) else value
            value = part_name(value) if setting.name in PARTS else value
            _check(setting, value)
            object.__setattr__(self, setting.name, value)
        if (self.observation_low or self.observation_high) and not self.has_range:
            raise InputError("observation_high must exceed observation_low.")
        if self.segment_length <= self.unroll_steps:
            raise InputError(f"segment_length must exceed unroll_steps ({self.unroll_steps}).")
        if self.pool_size < self.segment_length:
            raise InputError(f"pool_size must be at least segment_length ({self.segment_length}).")
        if self.replay_capacity < self.num_envs * self.segment_length:
            least = self.num_envs * self.segment_length
            raise InputError(
                f"replay_capacity must be at least num_envs * segment_length ({least})."
            )
        if self.image_size < self.first_stride * 2 ** (len(self.channels) - 1):
            raise InputError(
                f"image_size {self.image_size} is too small for {len(self.channels)} convolutions. "
                "Raise it, or give fewer channels."
            )

    @property
    def has_range(self) -> bool:
        """Whether `observation_low` and `observation_high` replace the declared range."""
        return self.observation_high > self.observation_low

    @property
    def bonus_is_prior(self) -> bool:
        """A prior is no reward, so with `bonus_in_returns` Eq. 4 takes its place."""
        return self.bonus in _PRIORS and not self.bonus_in_returns

    @property
    def own_parts(self) -> dict[str, str]:
        """The settings that name a user's class, as `module:Class`."""
        named = {name: x for name in PARTS if is_part_name(x := getattr(self, name))}
        return {name: text.partition("(")[0] for name, text in named.items()}

    def blind_weight_for(self, has_images: bool) -> float:
        """Unset, it is lighter with pictures, on which alone it was tuned."""
        usual = 0.15 if has_images else 0.5
        return usual if self.blind_weight is None else self.blind_weight

    @classmethod
    def from_preset(cls, preset: str = "laptop", **overrides: Any) -> "Config":
        """A preset's settings, with any field overridden by name."""
        if str(preset) not in PRESETS:
            raise InputError(
                f"Unknown preset {preset!r}.{did_you_mean(str(preset), PRESETS)} "
                f"The presets are {', '.join(PRESETS)}."
            )
        config = cls(**PRESETS[preset])
        object.__setattr__(config, "preset", preset)
        return config.replace(**overrides)

    def replace(self, **changes: Any) -> "Config":
        """A copy with some fields changed."""
        for name in changes:
            _field(name, type(self))
        if changes.pop("preset", self.preset) != self.preset:
            raise InputError("A config's preset cannot change. Use Config.from_preset.")
        config = replace(self, **changes)
        object.__setattr__(config, "preset", self.preset)
        return config

    def method_name(self, **own_parts: str) -> str:
        """What reports call this agent: `CDWM`, and whatever sets it apart from the default."""
        usual = "CDWM" if self.preset == "laptop" else f"CDWM {self.preset}"
        return variant_name(usual, self.changes_from(Config.from_preset(self.preset)) | own_parts)

    def changes_from(self, other: "Config") -> dict[str, Any]:
        """The settings that make this a different agent, not just a different run of it."""
        return {name: x for name, x in recipe_of(self).items() if x != getattr(other, name)}


def variant_name(usual: str, changes: dict[str, Any]) -> str:
    """Such as `CDWM tiny bonus=off`."""
    return " ".join([usual, *(f"{name}={value}" for name, value in changes.items())])


def recipe_of(config: Config) -> dict[str, Any]:
    """The settings that say which agent is trained."""
    return {name: value for name, value in vars(config).items() if name not in _OF_THE_RUN}


def settings_for(kind: str) -> list[str]:
    """The settings that are only for `pictures`, `vectors` or `Atari`."""
    return [x.name for x in fields(Config) if x.metadata.get("only") == kind]


def settings_by_topic() -> dict[str, list[Field[Any]]]:
    """For the help and the reference: the most used settings, and then the rest."""
    topics, topic = {"Most used": [_field(name) for name in _COMMON]}, ""
    for setting in fields(Config):
        topic = _TOPICS.get(setting.name, topic)
        if setting.name not in _COMMON:
            topics.setdefault(topic, []).append(setting)
    return topics


def kind_of(setting: Field[Any]) -> type:
    """bool, int, float, str or tuple."""
    return get_args(setting.type)[0] if setting.default is None else type(setting.default)


def check_setting(name: str, value: Any) -> None:
    """Refuse an unknown name, or a value that is wrong whatever the other settings are."""
    _check(_field(name), tuple(value) if isinstance(value, list) else value)


def _field(name: str, config: type[Config] = Config) -> Field[Any]:
    known = {setting.name: setting for setting in fields(config)}
    if name not in known:
        raise InputError(f"Unknown setting {name!r}.{did_you_mean(name, known)}")
    return known[name]


def _check(setting: Field[Any], value: Any) -> None:
    """Refuse a value of the wrong type or outside the field's range."""
    name, rules = setting.name, setting.metadata
    check_type(name, value, setting.type)
    if name in PARTS:
        if is_part_name(value):
            part_settings(value)
        else:
            check_choice(name, value, (*rules["choices"], "your own module:Class"))
    elif "choices" in rules:
        check_choice(name, value, rules["choices"])
    elif isinstance(value, tuple):
        if min(value, default=0) < rules["low"]:
            raise InputError(f"{name} must be one or more positive whole numbers, not {value!r}.")
    elif isinstance(value, int | float):
        check_between(name, value, rules["low"], rules["high"])
        if value > (largest := _LARGEST.get(kind_of(setting), 1)):
            raise InputError(f"{name} must be at most {largest:.2g}, not {value}.")
