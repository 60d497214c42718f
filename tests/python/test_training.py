import sys

import pytest
from programs import TRAINING, run

LAUNCHERS = {
    "torchrun": [
        "torch.distributed.run",
        "--nproc-per-node=4",
        "--rdzv-backend=c10d",
        "--rdzv-endpoint=localhost:0",
        "--local-addr=localhost",
    ],
    "tutti-run": ["tutti", "run", "-n", "4", sys.executable],
}


@pytest.mark.parametrize("launcher", LAUNCHERS)
def test_each_parallelism_follows_a_single_process(launcher):
    assert run(sys.executable, "-m", *LAUNCHERS[launcher], TRAINING).count(" follows\n") == 5
