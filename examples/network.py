"""The examples train this U-Net of under a million weights. Put your own in its place."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from precomp import normalize

WIDTHS = {2: 16, 4: 32, 8: 64, 16: 96, 32: 128}
"""This gives the number of channels at each stride."""


def block(inputs: int, outputs: int, stride: int = 1, side: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, side, stride, side // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class Network(nn.Module):
    """The network maps uint8 images to a dict of maps at `stride`, with `heads` channels.

    The head `class_id` is averaged over the image.
    """

    def __init__(self, heads: dict[str, int], stride: int) -> None:
        super().__init__()
        self.heads, self.stride = heads, stride
        self.stem = block(3, WIDTHS[2], 2)
        self.down = nn.ModuleList(
            nn.Sequential(block(a, b, 2), block(b, b)) for a, b in pairwise(WIDTHS.values())
        )
        back = [WIDTHS[32], *(WIDTHS[level] for level in (16, 8, 4) if level >= stride)]
        self.narrow = nn.ModuleList(block(a, b, side=1) for a, b in pairwise(back))
        self.up = nn.ModuleList(block(width, width) for width in back[1:])
        self.head = nn.Conv2d(back[-1], sum(heads.values()), 1)
        # From zero, a label map would drift to the largest class, and masks would get no gradient.
        if not {"labels", "prototypes"} & set(heads):
            for parameter in self.head.parameters():
                nn.init.zeros_(parameter)

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        x = self.stem(normalize(images).contiguous(memory_format=torch.channels_last))
        skips = [x := stage(x) for stage in self.down]
        for narrow, up, skip in zip(self.narrow, self.up, reversed(skips[:-1]), strict=False):
            x = up(skip + interpolate(narrow(x), skip.shape[2:]))
        if "class_id" in self.heads:
            return {"class_id": self.head(x).mean(dim=(2, 3))}
        maps, cells = self.head(x), tuple(side // self.stride for side in images.shape[2:])
        if maps.shape[2:] != cells:
            maps = interpolate(maps, cells, mode="bilinear")
        return dict(zip(self.heads, maps.split(list(self.heads.values()), dim=1), strict=True))
