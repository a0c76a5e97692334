"""Faster float32 matrix products on x86 processors.

torch gives them to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which torch also carries, uses it on
any, at the same precision. On AMD's, that is about twice as fast.
"""

from typing import Any

import torch


class _OneDnnLinear(torch.nn.Linear):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        product: torch.Tensor = torch.ops.mkldnn._linear_pointwise(
            input.contiguous(), self.weight, self.bias, "none", [], ""
        )
        return product


def use_onednn(network: Any) -> None:
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not hasattr(torch.ops.mkldnn, "_linear_pointwise"):
        return
    for layer in network.modules():
        if type(layer) is torch.nn.Linear and layer.weight.is_cpu and layer.weight.dtype == torch.float32:
            layer.__class__ = _OneDnnLinear
