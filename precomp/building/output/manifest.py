"""The manifest is assembled from the plan and the tasks' receipts."""

from collections.abc import Iterable

import msgspec

from precomp.building.bad_samples import count_reasons
from precomp.building.output.receipts import Receipt
from precomp.building.plan import Plan, SplitPlan
from precomp.text.redaction import redact
from precomp_schemas.manifest import Manifest, Problem, Split


def make_manifest(plan: Plan, receipts: dict[str, Receipt], old: Manifest | None) -> Manifest:
    """Assemble a manifest that lists only shards' files. The kept splits come from `old`."""
    words = plan.source.vocabulary
    splits = {
        name: _split(split, [receipts[task.name] for task in plan.tasks if task.split == name])
        for name, split in plan.splits.items()
    }
    warnings, unused = tuple(map(redact, plan.warnings)), plan.inputs.unused
    if old and plan.kept:
        splits = old.splits | splits
        warnings = tuple(dict.fromkeys(old.warnings + warnings))
        unused = tuple(dict.fromkeys(old.unused + unused))
    return Manifest(
        **msgspec.structs.asdict(plan.job),
        skeleton=plan.targets.setup.skeleton,
        source_joints=plan.targets.setup.source_joints,
        classes=words.classes,
        cameras=words.cameras,
        input_classes=words.input_classes,
        warnings=warnings,
        splits={name: splits[name] for name in plan.job.inputs},
        files=(),
        unused=unused,
        palette=words.palette,
        camera_inputs=words.camera_inputs,
    )


def _split(plan: SplitPlan, receipts: list[Receipt]) -> Split:
    shards = sorted((s for receipt in receipts for s in receipt.shards), key=lambda s: s.view)
    bad = (*_redacted(plan.selection.images.bad), *(p for r in receipts for p in r.bad_samples))
    dropped = (*plan.selection.split.bad_annotations, *plan.selection.split.unknown_images)
    return Split(
        samples=sum(shard.samples for shard in shards if shard.view == 0),
        views=plan.views,
        layout=plan.renderer.layout,
        shards=tuple(shards),
        skipped=plan.selection.skipped | count_reasons(bad),
        bad_samples=bad,
        dropped_annotations=count_reasons(dropped),
        bad_annotations=_redacted(dropped),
    )


def _redacted(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Hide secrets, since annotations may name an image by a signed URL."""
    return tuple(Problem(redact(p.file), p.reason, redact(p.detail)) for p in problems)
