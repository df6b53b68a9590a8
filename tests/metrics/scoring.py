"""The shortest ways to score a pass, here and in stock pycocotools."""

import numpy as np
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import precomp
from tests.datasets import loader


def build(source, src, out, **options):
    return precomp.build(source, src=src, out=out, views=1, workers=1, quiet=True, **options)


def camera_scene(folder, **settings):
    """Random ids of 48x40 for three cameras and from above, and their dataset of 32x16."""
    names = ["front", "left", "right", "bev"]
    ids = np.random.default_rng(0).integers(0, 3, (4, 40, 48))
    for name, plane in zip(names, ids, strict=True):
        (folder / "val" / name).mkdir(parents=True)
        Image.fromarray(np.eye(3, dtype=np.uint8)[plane] * 200).save(
            folder / "val" / name / "0.png"
        )
    entries = [
        f'<SLabel Name="class {n}" fromColour="{colour}" toValue="{n}"/>'
        for n, colour in enumerate(("200 0 0", "0 200 0", "0 0 200"), 1)
    ]
    (folder / "palette.xml").write_text(f"<Labels>{''.join(entries)}</Labels>")
    (folder / "config.yml").write_text(
        "input-validation: [val/front, val/left, val/right]\nlabel-validation: val/bev\n"
        "image-shape: [16, 32]\n"
        "one-hot-palette-input: palette.xml\none-hot-palette-label: palette.xml\n"
    )
    return ids, build("cam2bev", folder / "config.yml", folder / "out", set=settings)


def evaluated(path, network=lambda batch: batch, batch_size=2, layout="nchw", **options):
    """An Evaluator after a whole pass. By default, the targets are fed back."""
    batches = loader(path, "val", batch_size, layout=layout)
    evaluator = precomp.Evaluator(batches, **options)
    for batch in batches:
        evaluator.update(batch, network(batch))
    return evaluator


def stock(annotations, results, kind, sigmas=None):
    """pycocotools' own summary of two files."""
    truth = COCO(str(annotations))
    run = COCOeval(truth, truth.loadRes(str(results)), kind)
    if sigmas is not None:
        run.params.kpt_oks_sigmas = np.array(sigmas)
    run.evaluate()
    run.accumulate()
    run.summarize()
    return run.stats
