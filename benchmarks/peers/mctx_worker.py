"""mctx's searches, jitted. Each line of stdin is a question in JSON, answered on stdout."""

import functools
import json
import sys
import time
from typing import Any

import jax
import jax.numpy as jnp
import mctx

MIN_VALUE_RANGE = 0.01


def policy(rule: str, simulations: int, considered: int, **options: Any) -> Any:
    if rule == "puct":
        scale = functools.partial(mctx.qtransform_by_parent_and_siblings, epsilon=MIN_VALUE_RANGE)
        return functools.partial(
            mctx.muzero_policy, num_simulations=simulations, qtransform=scale, **options
        )
    return functools.partial(
        mctx.gumbel_muzero_policy,
        num_simulations=simulations,
        max_num_considered_actions=considered,
        qtransform=functools.partial(
            mctx.qtransform_completed_by_mix_value, epsilon=MIN_VALUE_RANGE
        ),
    )


def prediction(model: dict[str, Any], rows: Any) -> Any:
    numbers = {name: model[name][rows] for name in ("reward", "discount", "value")}
    return mctx.RecurrentFnOutput(prior_logits=model["logits"][rows], **numbers)


@functools.cache
def trivial_search(rule: str, simulations: int, considered: int) -> Any:
    def step(model: Any, key: Any, action: Any, state: Any) -> Any:
        return prediction(model, ...), state

    def search(model: Any, key: Any) -> Any:
        root = mctx.RootFnOutput(
            prior_logits=model["logits"], value=model["value"], embedding=model["state"]
        )
        found = policy(rule, simulations, considered)(model, key, root, step)
        return found.action, found.action_weights

    return jax.jit(search)


def seconds(model: dict[str, Any], calls: int, **search: Any) -> float:
    run, key = trivial_search(**search), jax.random.key(0)
    model = jax.block_until_ready({name: jnp.array(part) for name, part in model.items()})
    started = time.perf_counter()
    for _ in range(calls):
        jax.block_until_ready(run(model, key))
    return (time.perf_counter() - started) / calls


def choices(model: dict[str, Any], roots: list[int], **search: Any) -> dict[str, Any]:
    """Search a model that is a table of states. Returns what was chosen, and the noise used."""
    table = {name: jnp.array(part) for name, part in model.items()}

    def step(_: Any, key: Any, action: Any, state: Any) -> Any:
        state = table["successor"][state, action]
        return prediction(table, state), state

    state = jnp.array(roots)
    root = mctx.RootFnOutput(
        prior_logits=table["logits"][state], value=table["value"][state], embedding=state
    )
    found = policy(**search, dirichlet_fraction=0.0)((), jax.random.key(0), root, step)
    answer = {"visits": found.search_tree.summary().visit_counts, "policy": found.action_weights}
    if search["rule"] == "gumbel":
        answer |= {"action": found.action, "gumbel": found.search_tree.extra_data.root_gumbel}
    return {name: part.tolist() for name, part in answer.items()}


if __name__ == "__main__":
    for line in sys.stdin:
        question = json.loads(line)
        print(json.dumps((choices if "roots" in question else seconds)(**question)), flush=True)
