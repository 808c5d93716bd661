"""The optimiser that descends Eq. 5, and the target network that follows it."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn

from cdwm.agent import Agent
from cdwm.config import Config
from cdwm.devices.graphs import Graphs
from cdwm.devices.setup import mixed_precision, seeded
from cdwm.learning.blind import BlindSteps, Reveals, blind_loss
from cdwm.learning.losses import Batch, lambdas, one_step_losses, unrolled_losses
from cdwm.learning.own_state import load_own_state, own_state
from cdwm.learning.shrinkage import Shrinkage
from cdwm.model.bonus import Bonus


class Learner:
    """Trains a copy of the agent's model; the agent's own weights are its running average.

    So the agent is also the target network: it plays, reanalyses and is evaluated.
    """

    def __init__(self, agent: Agent) -> None:
        self.config = config = agent.config
        self.model = copy.deepcopy(agent.model).train()
        self.lambdas = lambdas(config, agent.task.has_images)
        self._losses = unrolled_losses
        if config.compile:
            self._losses = torch.compile(unrolled_losses, dynamic=False)
        self.device, self.graphs = agent.device, Graphs() if agent.uses_graphs else None
        self.target, self.trust = agent.model, copy.deepcopy(agent.trust)
        self.has_images = agent.task.has_images
        shrinks = config.max_shrinkage and self.has_images
        self.shrinkage = Shrinkage(config.max_shrinkage) if shrinks else None
        with seeded(torch.device("cpu"), config.seed):
            sizes = config.latent_size, agent.task.num_actions
            self.reveals = Reveals(*sizes) if "blind" in self.lambdas else None
        aids = {"reveals": self.reveals, "trust": self.trust, "shrinkage": self.shrinkage}
        self._aids = nn.ModuleDict({name: aid for name, aid in aids.items() if aid is not None})
        self._aids.to(self.device)
        named = [*self.model.named_parameters(), *self._aids.named_parameters()]
        self.parameters = [parameter for _, parameter in named]
        self.optimiser = _build_optimiser(named, config, self.device)
        self._learned = _float_state(self.model, self.trust)
        self._averaged = _float_state(agent.model, agent.trust)
        self.bonus_optimiser = None
        if agent.bonus is not None and type(agent.bonus).learner_loss is not Bonus.learner_loss:
            self.bonus_optimiser = torch.optim.Adam(agent.bonus.parameters(), config.learning_rate)

    def update_bonus(self, loss: Tensor) -> Tensor:
        """One gradient step on a bonus's own loss."""
        assert self.bonus_optimiser is not None
        self.bonus_optimiser.zero_grad()
        (loss := loss.mean()).backward()
        self.bonus_optimiser.step()
        return loss.detach()

    def update(self, batch: Batch, progress: float = 0.0) -> dict[str, Tensor]:
        """One gradient step, `progress` of the way through the decay. Returns the losses."""
        config = self.config
        remaining = (1 + math.cos(math.pi * progress)) / 2
        share = config.final_rate_share + (1 - config.final_rate_share) * remaining
        for group in self.optimiser.param_groups:
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(share * group["initial_lr"])
            else:
                group["lr"] = share * group["initial_lr"]
        tensors = *batch[:-1], *(batch.blind or ())  # a CUDA graph takes nothing nested
        if self.graphs is None:
            losses = self._step(*tensors)
        else:
            losses = self.graphs.run("update", self._step, *tensors)
        return dict(zip(self._names, losses, strict=True))

    def _step(self, *tensors: Any) -> Tensor:
        """Descend Eq. 5, and move the agent's weights towards the learner's."""
        config, fields = self.config, len(Batch._fields) - 1
        batch, blind = Batch(*tensors[:fields]), tensors[fields:]
        self.optimiser.zero_grad()
        with mixed_precision(self.device, config.precision):
            losses = self._losses(self.model, batch, config, self.reveals, self.trust)
            if self.has_images and (config.one_step_weight or config.max_shrinkage):
                losses |= one_step_losses(self.model, batch, config, self.shrinkage)
            if blind:
                steps = BlindSteps(*blind)
                losses["blind"] = blind_loss(self.model, self.target, steps, config, self.lambdas)
        total = torch.stack(
            [self.lambdas.get(name, 1) * loss for name, loss in losses.items()]
        ).sum()
        total.backward()
        nn.utils.clip_grad_norm_(self.parameters, config.max_gradient_norm, foreach=True)
        self.optimiser.step()
        torch._foreach_lerp_(self._averaged, self._learned, config.target_rate)
        self._names = list(losses)
        return torch.stack([loss.detach() for loss in losses.values()])

    def state_dict(self) -> dict[str, Any]:
        moments = [self.optimiser.state.get(parameter) for parameter in self.parameters]
        bonus = self.bonus_optimiser and self.bonus_optimiser.state_dict()
        state = {"model": self.model.state_dict(), "own": own_state(self.model)}
        return state | {"aids": self._aids.state_dict(), "moments": moments, "bonus": bonus}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self._aids.load_state_dict(state["aids"])
        load_own_state(self.model, state["own"], self.device)
        if self.bonus_optimiser is not None:
            self.bonus_optimiser.load_state_dict(state["bonus"])
        for parameter, moments in zip(self.parameters, state["moments"], strict=True):
            for name, moment in (moments or {}).items():
                # Fused AdamW needs each moment laid out in memory as its parameter is.
                like = parameter.new_empty(()) if name == "step" else torch.empty_like(parameter)
                self.optimiser.state[parameter][name] = like.copy_(moment)


def _float_state(*modules: nn.Module | None) -> list[Tensor]:
    """Weights and batch-norm statistics: a target network needs both."""
    state = nn.ModuleList(filter(None, modules)).state_dict(keep_vars=True)
    tensors = {id(x): x for x in state.values()}  # tied ones count once
    return [x.detach() for x in tensors.values() if isinstance(x, Tensor) and x.is_floating_point()]


def _build_optimiser(
    named: list[tuple[str, nn.Parameter]], config: Config, device: torch.device
) -> torch.optim.AdamW:
    groups: dict[tuple[float, float], list[Tensor]] = {}
    for name, parameter in named:
        is_head = name.startswith(("policy_head", "value_head", "bonus_value_head"))
        rate = config.head_learning_rate if is_head else config.learning_rate
        decay = config.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    on_gpu = device.type == "cuda"  # a CUDA graph sees the rate change only if it is a tensor
    settings = [
        {
            "params": parameters,
            "lr": torch.tensor(rate, device=device) if on_gpu else rate,
            "initial_lr": rate,
            "weight_decay": decay,
        }
        for (rate, decay), parameters in groups.items()
    ]
    optimiser = torch.optim.AdamW(settings, fused=True, capturable=on_gpu)
    # torch warns of any step outside a graph, though the fused kernel is no slower there.
    optimiser._warned_capturable_if_run_uncaptured = True
    return optimiser
