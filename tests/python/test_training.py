import sys

import pytest
from programs import TRAINING, run, tutti_run

TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=4"]
ON_A_FREE_PORT = ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]


@pytest.mark.parametrize("launcher", [TORCHRUN + ON_A_FREE_PORT, tutti_run(4)], ids=["torchrun", "tutti-run"])
def test_each_parallelism_follows_a_single_process(launcher):
    assert run(*launcher, TRAINING).count(" follows") == 5
