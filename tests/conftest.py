import numpy as np
import pytest
import torch

torch.set_num_threads(1)


@pytest.fixture
def rng():
    torch.manual_seed(0)
    return np.random.default_rng(0)
