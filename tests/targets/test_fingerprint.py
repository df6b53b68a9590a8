"""An own target's fingerprint follows what the target uses, and nothing else."""

import os
import subprocess
import sys

import pytest

from precomp.targets import BoxesField, LabelsField, MapsField, MapsFlip, PixelsField
from precomp.targets.fingerprint import fingerprint as digest
from precomp.targets.own import own_target

FILES = {
    "made_target.py": '''
import argparse, dataclasses, enum, functools, logging, re, threading
import numpy as np
import made_config
from precomp.targets import MapsField

WEIGHT, UNUSED = 101, 901
NAMES = {"left", "right", "up", "down"}
TABLE = np.array([102, 0])
ARGS = argparse.Namespace(sigma=103, part=902)
OPTIONS = {"gain": 104, "workers": 903}
LOCK, LOG, PATTERN = threading.Lock(), logging.getLogger("a"), re.compile("a{105}")

class Mode(enum.Enum):
    SOFT = 106

@dataclasses.dataclass
class Helper:
    size: int = 107
    @property
    def twice(self):
        return self.size * 108
    @staticmethod
    def fixed():
        return 109

@functools.lru_cache
def cached(n, scale=110):
    return cached(n - 1) if n else [WEIGHT * each for each in (1, 111)]

def scaled(factor):
    return lambda x: x * factor

def unused():
    return 904

SCALE, PARTIAL = scaled(112), functools.partial(max, 113)

class Base:
    BIAS = 114

class Target(Base):
    """Docstring 905."""
    field = MapsField("flat", 8, (115.0,), None)
    def __init__(self):
        self.helper, self.level = Helper(), 116
    def render(self, scene):
        """Docstring 906."""
        from made_late import late  # Comment 907.
        with LOCK:
            LOG.info(PATTERN, NAMES, TABLE, ARGS.sigma, OPTIONS["gain"], Mode.SOFT, late())
        return cached(1), SCALE(1), PARTIAL(1), made_config.DEPTH, scene.file in {"a", "b", "c"}
''',
    "made_config.py": "DEPTH, OTHER = 117, 908",
    "made_late.py": "LATE = 118\ndef late(): return LATE",
}
PRINT = (
    "from made_target import Target; from precomp.targets.own import own_target; "
    "print(own_target(Target()).fingerprint)"
)


@pytest.fixture
def fingerprint(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def edited(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / name).write_text(text.replace(old, new))
        try:
            return own_target(__import__("made_target").Target()).fingerprint
        finally:
            for name in FILES:
                sys.modules.pop(name.removesuffix(".py"), None)

    return edited


def test_a_change_to_anything_that_the_target_uses_is_noticed(fingerprint):
    edits = [(str(n), "7") for n in range(101, 119)] + [('"up"', '"top"'), ("x * f", "x + f")]
    before = fingerprint()
    assert [edit for edit in edits if fingerprint(*edit) == before] == []


def test_comments_layout_and_unused_values_are_no_change(fingerprint):
    edits = [(str(n), "7") for n in range(901, 909)] + [("\nclass", "\n\n\nclass")]
    before = fingerprint()
    assert [edit for edit in edits if fingerprint(*edit) != before] == []


def test_another_process_gets_the_same_fingerprint(fingerprint, tmp_path):
    expected = fingerprint()
    env = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", PRINT], cwd=tmp_path, env=env)
    assert printed.decode().strip() == expected


def test_a_model_counts_by_its_weights(fingerprint):
    pytest.importorskip("torch")

    def with_model(seed):
        model = f"import torch; torch.manual_seed({seed}); TABLE = torch.nn.Linear(2, 2)"
        return fingerprint("TABLE = np.array([102, 0])", model)

    assert with_model(0) == with_model(0) != with_model(1)


def test_built_in_fields_keep_the_fingerprint_that_stopped_builds_recorded():
    maps = MapsField("a", 8, (0.0,), MapsFlip((0,), (1,)))
    fields = [maps, BoxesField("b", 2, 1, (0,)), LabelsField, PixelsField("c", "raw")]
    assert digest(fields, {}) == "d877b3631e18a766"
