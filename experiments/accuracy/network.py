"""This top-down pose network is small enough to train dozens of times on one CPU core."""

import torch
from torch import Tensor, nn
from torch.nn import functional

SIZE = 64
STRIDE = 4


def _block(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - stride + 1) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class Network(nn.Module):
    """The network maps uint8 `(B, 3, 64, 64)` to log-probabilities, `(B, joints, 16, 16)`.

    Most weights are at 4×4 cells or below, where they cost little time. There are enough of them to
    overfit, without which augmentation would not matter.
    """

    def __init__(self, joints: int) -> None:
        super().__init__()
        self.fine = nn.Sequential(
            _block(3 * STRIDE**2, 16, 1), _block(16, 32, 2, 2), _block(32, 32)
        )
        self.coarse = nn.Sequential(_block(32, 64, 3, 2), _block(64, 64))
        self.whole = nn.Sequential(
            nn.Linear(1024, 128, bias=False), nn.BatchNorm1d(128), nn.ReLU(), nn.Linear(128, 1024)
        )
        self.up = nn.Sequential(_block(64, 64), nn.Conv2d(64, 4 * 32, 1), nn.PixelShuffle(2))
        self.head = nn.Sequential(_block(32, 32), nn.Conv2d(32, 4 * joints, 1), nn.PixelShuffle(2))

    def forward(self, image: Tensor) -> Tensor:
        patches = functional.pixel_unshuffle((image.float() - 128) / 64, STRIDE)
        with torch.autocast("cpu", torch.bfloat16):
            fine = self.fine(patches)
            coarse = self.coarse(fine)
            coarse = coarse + self.whole(coarse.flatten(1)).view(coarse.shape)
            scores: Tensor = self.head(fine + self.up(coarse))
        return scores.float().flatten(2).log_softmax(2).view(scores.shape)


def loss(network: Network, image: Tensor, heatmaps: Tensor, weights: Tensor) -> Tensor:
    """Return the cross-entropy with each heatmap, which learns far faster than squared error."""
    mass = heatmaps.sum((2, 3)).clamp(min=1)
    entropy: Tensor = -(network(image) * heatmaps).sum((2, 3)) / mass
    return (entropy * weights).mean()
