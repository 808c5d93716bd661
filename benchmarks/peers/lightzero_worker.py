"""LightZero's C++ trees, or with the argument `train` its MuZero on Pong.

Each line of stdin is a question in JSON, answered on stdout.
"""

import json
import os
import sys
import time
from typing import Any

import numpy as np

ANSWERS = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)  # LightZero logs to stdout


def search(model: dict[str, Any], rule: str, simulations: int, considered: int) -> None:
    """The tree alone. Its inputs are lists already and no state is kept, both to its advantage."""
    from lzero.mcts.ctree.ctree_gumbel_muzero import gmz_tree
    from lzero.mcts.ctree.ctree_muzero import mz_tree

    tree = gmz_tree if rule == "gumbel" else mz_tree
    logits, value, reward, discount = (model[k] for k in ("logits", "value", "reward", "discount"))
    batch, actions, discount = len(logits), len(logits[0]), discount[0]
    players, ranges = [-1] * batch, tree.MinMaxStatsList(batch)
    ranges.set_delta(0.01)
    roots = tree.Roots(batch, [list(range(actions))] * batch)
    noise = np.random.default_rng(0).dirichlet([0.3] * actions, batch).tolist()
    if rule == "gumbel":
        roots.prepare(0.25, noise, reward, value, logits, players)
    else:
        roots.prepare(0.25, noise, reward, logits, players)
    for leaf in range(1, simulations + 1):
        paths = tree.ResultsWrapper(num=batch)
        if rule == "gumbel":
            tree.batch_traverse(roots, simulations, considered, discount, paths, players)
            tree.batch_back_propagate(leaf, discount, reward, value, logits, ranges, paths, players)
        else:
            tree.batch_traverse(roots, 19_652, 1.25, discount, ranges, paths, players)
            tree.batch_backpropagate(leaf, discount, reward, value, logits, ranges, paths, players)
    roots.get_distributions()


def time_searches() -> None:
    for line in sys.stdin:
        question = json.loads(line)
        calls, started = question.pop("calls"), time.perf_counter()
        for _ in range(calls):
            search(**question)
        print((time.perf_counter() - started) / calls, file=ANSWERS)


def time_training() -> None:
    """Its own training loop, held between cycles of collecting and learning. One cycle a line."""
    from lzero.entry import train_muzero
    from lzero.worker import MuZeroCollector
    from zoo.atari.config.atari_muzero_config import create_config, main_config

    question = json.loads(sys.stdin.readline())
    create_config.env_manager.type = "base"  # in this process, as ours are
    main_config.env.update(collect_max_episode_steps=question["episode"], eval_max_episode_steps=2)
    main_config.policy.update(cuda=False, eval_freq=10**9, **question["policy"])
    main_config.policy.model.update(question["model"])
    collect = MuZeroCollector.collect
    last: dict[str, float] = {}

    def collect_when_asked(self: Any, train_iter: int, **options: Any) -> Any:
        now = {"seconds": time.perf_counter(), "steps": self.envstep, "updates": train_iter}
        if last:
            weights = sum(p.numel() for p in self._policy.get_attribute("model").parameters())
            cycle = {name: now[name] - last[name] for name in now} | {"weights": weights}
            print(json.dumps(cycle), file=ANSWERS)
            if not sys.stdin.readline():
                os._exit(0)
        last.update(now, seconds=time.perf_counter())
        return collect(self, train_iter=train_iter, **options)

    MuZeroCollector.collect = collect_when_asked
    train_muzero([main_config, create_config], seed=0)


if __name__ == "__main__":
    time_training() if sys.argv[1:] == ["train"] else time_searches()
