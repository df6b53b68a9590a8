from typing import Any

import click

import precomp


@click.command()
@click.argument("source")
@click.option("--out", required=True, metavar="DIR|s3://...", help="Where the shards go.")
@click.option(
    "--src",
    multiple=True,
    metavar="PATH",
    help="The dataset's folder or annotation file. Repeat it to join several. [default: here, "
    "SOURCE/, data/SOURCE/ or datasets/SOURCE/]",
)
@click.option("--images", metavar="DIR", help="Where the images are, if they are not found.")
@click.option("--labels", metavar="DIR", help="Where the label images are, for folders.")
@click.option(
    "--classes", metavar="FILE|voc|cityscapes", help="The class table, for folders, voc and yolo."
)
@click.option("--cameras", metavar="DIR", help="Where the camera files are, for cam2bev.")
@click.option(
    "--person-boxes",
    metavar="FILE",
    help="A detector's COCO results file. One-person recipes cut the evaluation split from its "
    "boxes, as papers do. [default: the labelled boxes]",
)
@click.option("--recipe", metavar="NAME|FILE.toml", help="What to render. [default: by the data]")
@click.option("--set", multiple=True, metavar="KEY=VALUE", help="Change a key of the recipe.")
@click.option("--split", multiple=True, metavar="NAME", help="Build only the splits named.")
@click.option(
    "--val-fraction",
    type=float,
    metavar="F",
    help="Hold out this share of the images as val, where the dataset has no such split.",
)
@click.option(
    "--val-group",
    metavar="folder|name|REGEX",
    help="What --val-fraction keeps on one side. [default: frames of a clip and copies of a photo]",
)
@click.option(
    "--views",
    type=int,
    metavar="K",
    help="Scaled and rotated versions stored of each training sample. [default: 200,000 over "
    "the samples, within 4 to 32]",
)
@click.option(
    "--format",
    default="wds",
    metavar="wds|zarr",
    help="WebDataset tar files, or zarr. [default: wds]",
)
@click.option(
    "--image",
    default="auto",
    metavar="auto|raw|packed|jpeg",
    help="How pixels are stored. [default: auto, which is raw up to 2 GiB and then packed]",
)
@click.option("--workers", type=int, metavar="N", help="Tasks at once. [default: one a core]")
@click.option(
    "--executor",
    metavar="local|ray",
    help="Where tasks run: in processes here, or on a Ray cluster. [default: local]",
)
@click.option(
    "--ray-address",
    metavar="HOST:PORT",
    help="The Ray cluster to join. It implies --executor ray. [default: RAY_ADDRESS, else the "
    "one that runs here, else a new one]",
)
@click.option(
    "--part",
    metavar="I/N",
    help="Build only share I of N, with I from 1 to N, as in a job array. The last part to end "
    "makes the dataset whole.",
)
@click.option("--seed", type=int, default=0, metavar="N", help="For the views. [default: 0]")
@click.option("--limit", type=int, metavar="N", help="Only the first N samples of each split.")
@click.option(
    "--on-error",
    default="skip",
    metavar="skip|fail",
    help="What a bad image or annotation does. [default: skip]",
)
@click.option(
    "--dry-run", is_flag=True, help="Print the plan and what has changed, and write nothing."
)
@click.option(
    "--overwrite", is_flag=True, help="Replace an earlier build in --out, once this one is whole."
)
@click.option(
    "--delete-first",
    is_flag=True,
    help="Like --overwrite, but delete the earlier build first, if there is no room for both.",
)
@click.option(
    "--reuse",
    metavar="DIR|s3://...",
    help="Take the stored pixels from this dataset, if it differs only in targets or labels.",
)
def build(source: str, **options: Any) -> None:
    """Render a dataset into shards.

    SOURCE is its format: coco, mpii, aic, lsp, deeplabcut, voc, yolo, folders, imagefolder or
    cam2bev. The same command resumes a build that was stopped, and updates a finished
    dataset whose sources have changed.

    \b
    Example:
      precomp build coco --src data/coco --out shards/ --set heatmaps.sigma=6
    """
    precomp.build(source, **options)
