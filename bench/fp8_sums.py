"""Prints a Markdown table of what fp8 GEMMs lose in their sums on this GPU.

An error is the relative L2 distance from the same operands' product in f64.
"""

import torch
from torch import Tensor

import quark.torch as qt

SIDE = 256
OPERANDS = {"Uniform in 0 to 1": torch.rand, "Normal": torch.randn}


def products(x: Tensor, w: Tensor, fast: bool) -> list[Tensor]:
    one = torch.ones(1, device=x.device)
    return [
        qt.linear(x, w, out_dtype=torch.float32, fast_accum=fast),
        torch._scaled_mm(x, w.T, one, one, out_dtype=torch.float32, use_fast_accum=fast),
    ]


def main() -> None:
    torch.manual_seed(0)
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}.\n")
    print("| Operands | K | Default | PyTorch's | `fast_accum` | PyTorch's |")
    print("| --- |" + " ---: |" * 5)
    for name, draw in OPERANDS.items():
        for depth in (4096, 16384):
            x, w = draw(2, SIDE, depth, device="cuda").to(torch.float8_e4m3fn)
            exact = x.double() @ w.double().T
            found = products(x, w, fast=False) + products(x, w, fast=True)
            errors = (f"{(each - exact).norm() / exact.norm():.2%}" for each in found)
            print(f"| {name} | {depth} | {' | '.join(errors)} |")


if __name__ == "__main__":
    main()
