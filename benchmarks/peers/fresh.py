"""The two online pipelines share this code, which gives them source images and view matrices.

They are given the stored views' matrices, so they draw no view, and their batches can be compared
with the stored samples.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.peers.dataloader import Fill, load
from benchmarks.peers.job import Array, Batch, Entry, Stored, shuffled
from benchmarks.workload import read_training
from precomp import geometry
from precomp.skeletons.layout import joint_layout
from precomp.sources.record import Record


@dataclass(frozen=True)
class View:
    record: Record
    matrix: Array
    """This 3×3 matrix maps the source to the output, with the crop and flip."""
    people: Array
    """These keypoints are in the output's coordinates."""

    def jpeg(self) -> bytes:
        return Path(self.record.path).read_bytes()

    @property
    def opencv_matrix(self) -> Array:
        """Return the 2×3 matrix for OpenCV, which counts from pixel centres."""
        return (geometry.affine(1, 1, -0.5, -0.5) @ self.matrix @ geometry.affine(1, 1, 0.5, 0.5))[
            :2
        ]


Render = Callable[[View, Array, Array], None]
"""Such a function writes one sample's pixels and maps."""


def online(entry: Entry, job: Stored, render: Render) -> Iterator[Batch]:
    """Yield batches that are rendered from the source dataset in `entry.folder`."""
    reading = read_training(entry.folder, None, "openpose")
    records, setup = reading.splits["train"].records, reading.targets.setup
    assert setup.vocabulary.skeleton
    layout = joint_layout(setup.vocabulary.skeleton, setup.recipe)
    people = [layout.arrange(each.people) for each in records if each.people is not None]
    to_source = [job.member(n, "to_source.npy", "f8").reshape(2, 3) for n in range(len(job))]
    matrices = list(map(geometry.inverse, to_source))
    # The workload numbers its images as it repeats the records, and the shards have another order.
    stored = (json.loads(job.member(n, "source.json", "u1").tobytes()) for n in range(len(job)))
    sources = [each["image_id"] % len(records) for each in stored]
    room = (job.canvas - job.side) // job.stride + 1

    def start(worker: int, workers: int) -> Fill:
        random = np.random.default_rng(worker)
        order = (
            n for epoch in count() for n in shuffled(len(job), epoch)[worker::workers].tolist()
        )

        def fill(numbers: Array, images: Array, maps: Array) -> None:
            crops = (random.integers((room, room, 2), size=(len(numbers), 3))).tolist()
            with geometry.one_thread():
                for row, (left, top, flip) in enumerate(crops):
                    numbers[row] = number = next(order)
                    source = sources[number]
                    matrix = geometry.affine(1, 1, -left * job.stride, -top * job.stride)
                    matrix, joints = matrix @ matrices[number], people[source]
                    if flip:
                        matrix = geometry.affine(-1, 1, job.side, 0) @ matrix
                        joints = joints[:, job.partners]
                    view = View(records[source], matrix, geometry.move_keypoints(joints, matrix))
                    render(view, images[row], maps[row])

        return fill

    return load(job, entry.parallel, start)
