"""Importing this module has torch's default collation pad the masks of single samples."""

from typing import Any

import torch
from torch.utils.data._utils.collate import default_collate_fn_map

from precomp.loading.batches.collation import stack_runs


class MaskRuns(torch.Tensor):
    """These are one sample's runs of masks. Whatever is computed from them is a plain tensor."""

    __torch_function__: Any = torch._C._disabled_torch_function_impl


default_collate_fn_map[MaskRuns] = lambda rows, collate_fn_map=None: stack_runs(rows)
