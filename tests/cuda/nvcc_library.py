"""Checks of a library that nvcc built, named by TFGRAD_LIBRARY. They need no GPU."""

import torch

import tfgrad_torch as tg
from tests.backends import CPU_ONLY
from tfgrad_torch._core.dispatch.binding import PORTABLE_KERNELS, has_native_kernel


def test_it_registers_a_cuda_kernel_for_each_cpu_one():
    cpu, cuda = (
        {op for op in PORTABLE_KERNELS if has_native_kernel(op, key)} for key in ("CPU", "CUDA")
    )
    assert cuda
    assert cuda == cpu - CPU_ONLY


def test_show_config_names_the_architectures(capsys):
    tg.show_config()
    assert "CUDA kernels: built for sm_80 sm_90\n" in capsys.readouterr().out


def test_its_cpu_kernels_work():
    data = torch.tensor([0.0, 2.0, 3.0], requires_grad=True)
    tg.segment_prod(data, [0, 0, 0]).backward()
    assert data.grad.tolist() == [6, 0, 0]
    assert tg.div_no_nan(torch.ones(2), torch.tensor([0.0, 4.0])).tolist() == [0, 0.25]
