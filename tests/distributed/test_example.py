"""The mixture of experts under DistributedDataParallel: two gloo ranks, started by torchrun."""

import os
import pickle
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np

from examples import mixture_of_experts
from examples.training import STEPS, largest_gaps, train


def torchrun(folder):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    # PyTorch's TCP store listens on every interface, so the ranks meet through files instead.
    environment = {
        **os.environ,
        "GLOO_SOCKET_IFNAME": loopback,
        "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1",
        "OMP_NUM_THREADS": "1",
    }
    command = [
        *(sys.executable, "-m", "torch.distributed.run", "--nnodes=1", "--nproc-per-node=2"),
        *("--rdzv-backend=c10d", "--rdzv-conf=store_type=file", "--local-addr=127.0.0.1"),
        *(f"--rdzv-endpoint={folder / 'agent'}", f"--log-dir={folder / 'logs'}"),
        *("-m", "examples.distributed", f"--init-method=file://{folder / 'ranks'}"),
        f"--save={folder}",
    ]
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=environment) as process:
        try:
            assert process.wait(timeout=180) == 0
        finally:
            # Not a kill: torchrun has to live long enough to end its ranks.
            process.terminate()


def test_two_ranks_match_one_process_while_an_expert_idles(tmp_path):
    torchrun(tmp_path)
    records = [pickle.loads((tmp_path / f"rank_{rank}.pickle").read_bytes()) for rank in (0, 1)]
    alone = train(mixture_of_experts.loss, mixture_of_experts.make_problem())
    for history, _ in records:
        assert len(history) == STEPS
        assert np.max(largest_gaps(history, alone)) < 1e-12

    # By rank, step and expert. DDP finds a missing gradient only in the step after.
    idle = np.array([loads[:-1] for _, loads in records]) == 0
    assert (idle[0] != idle[1]).any(), "no expert was idle on one rank and busy on the other"
    assert (idle[0] & idle[1]).any(), "no expert was idle on both ranks"
