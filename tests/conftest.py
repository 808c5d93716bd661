import os

import numpy as np
import pytest
import torch

# Expected values are a CPU's. `scripts/gpu-check` is what tests a GPU.
os.environ["CUDA_VISIBLE_DEVICES"] = ""
torch.set_num_threads(1)


@pytest.fixture(autouse=True, scope="session")
def own_list_of_modules(tmp_path_factory):
    """What the tests train with stays out of the user's list of trusted modules."""
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)
