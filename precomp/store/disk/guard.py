"""This module keeps the process alive when a mapped file is truncated or its disk fails.

The system answers such a read with SIGBUS, which kills the process, and no check beforehand can
rule it out. The handler here replaces the whole map with zeros, and lets the read continue. Kernels
are safe on zeros, and every reader checks afterwards that its map is intact. Any other SIGBUS goes
to the previous handler.
"""

import ctypes
import mmap
import os
import platform
import signal
import sys
import threading
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numba
import numpy as np

from precomp.kernels import native, simd
from precomp.kernels.jit import c_function

# The layouts of `struct sigaction` and `siginfo_t` below are those of these systems.
_GUARDED = sys.platform == "linux" and platform.machine() in ("x86_64", "aarch64")
_ACTION_WORDS, _FLAGS_WORD, _FAULT_WORD = 19, 17, 2
_SA_SIGINFO, _SA_ONSTACK, _MAP_FIXED = 4, 0x08000000, 0x10
_ZEROS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
_READ = mmap.PROT_READ

# What the handler sees: the earlier action, the words in use, and each map's address and size.
_USED, _MAPS, _WORDS = _ACTION_WORDS, _ACTION_WORDS + 1, 2**21
_state = np.zeros(_WORDS, np.int64)
_state[_USED] = _MAPS
_free: list[int] = []
_lock = threading.Lock()

_find_state = native.variable("precomp_guarded_maps", _state.ctypes.data)
_mmap = native.function("mmap", 6)
_sigaction = native.function("sigaction", 3)
_raise = native.function("raise", 1)
_libc = ctypes.CDLL(None)
_Action = ctypes.c_int64 * _ACTION_WORDS


def _on_bus_error(number: int, details: int, context: int) -> None:
    state = numba.carray(simd.pointer(_find_state()), _WORDS, np.int64)
    fault = numba.carray(simd.pointer(details), _FAULT_WORD + 1, np.int64)[_FAULT_WORD]
    for slot in range(_MAPS, state[_USED], 2):
        start, size = state[slot], state[slot + 1]
        if start <= fault < start + size and _mmap(start, size, _READ, _ZEROS, -1, 0) == start:
            return
    _sigaction(number, _find_state(), 0)
    state[0] = 0  # That handler may hand the signal back, and then the default must end it.
    _raise(number)


@cache
def _handler() -> Any:
    return c_function(numba.void(numba.int32, numba.int64, numba.int64), _on_bus_error)


def arm() -> None:
    """Install the handler before a read. faulthandler and DataLoader workers replace it."""
    if not _GUARDED:
        return
    with _lock:
        found, ours = _Action(), _handler().address
        _libc.sigaction(signal.SIGBUS, None, found)
        if found[0] != ours:
            _state[:_ACTION_WORDS] = found
            action = _Action(ours)
            action[_FLAGS_WORD] = _SA_SIGINFO | _SA_ONSTACK
            _libc.sigaction(signal.SIGBUS, action, None)


def watch(address: int, size: int) -> Callable[[], None]:
    """Guard a map, and return the function to call before it is unmapped."""
    with _lock:
        slot = _free.pop() if _free else int(_state[_USED])
        _state[slot], _state[slot + 1] = address, size
        _state[_USED] = max(_state[_USED], slot + 2)
    return partial(_forget, slot)


def _forget(slot: int) -> None:
    """Stop guarding a map. The garbage collector calls this, so it takes no lock."""
    _state[slot + 1] = 0
    _free.append(slot)


def _unlock() -> None:
    global _lock
    _lock = threading.Lock()


os.register_at_fork(after_in_child=_unlock)
