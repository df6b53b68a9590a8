"""This is the fastest online pipeline that we can write.

It decodes the rough and quick way into one buffer. With precomp's kernels, it then makes one warp
straight to the output, with the crop and flip folded in, and renders. It keeps its loss masks
decoded, which at COCO's size it could not.
"""

from collections.abc import Iterator

import numpy as np
import simplejpeg

from benchmarks.peers.fresh import View, online
from benchmarks.peers.job import Array, Batch, Entry, Stored
from precomp import geometry
from precomp.images.warp import warp_planes
from precomp.sources.objects.regions import region_mask
from precomp.targets import heatmaps, loss_mask, pafs


def batches(entry: Entry) -> Iterator[Batch]:
    job = Stored(entry.shards)
    size, stride, joints = (job.side, job.side), job.stride, len(job.partners)
    bumps = {key: value for key, value in job.recipe["heatmaps"].items() if key != "grid"}
    half_width = job.recipe["pafs"]["half_width"]
    limbs = np.array(job.limbs)
    decoded = np.empty(1 << 28, np.uint8)  # Only the pages that are used take memory.
    masks: dict[str, Array | None] = {}

    def render(view: View, image: Array, maps: Array) -> None:
        source = simplejpeg.decode_jpeg(
            view.jpeg(), "RGB", fastdct=True, fastupsample=True, buffer=decoded
        )
        image[:] = warp_planes(source, [view.matrix], size)[0]
        maps[: joints + 1] = heatmaps.encode(view.people, size, stride=stride, **bumps)
        maps[joints + 1 : -1] = pafs.encode(
            view.people, limbs, size, stride=stride, half_width=half_width
        )
        path = view.record.path
        if path not in masks:
            masks[path] = region_mask(view.record.ignored, (source.shape[1], len(source)))
        maps[-1:] = loss_mask.encode(masks[path], geometry.inverse(view.matrix), size, stride)

    return online(entry, job, render)
