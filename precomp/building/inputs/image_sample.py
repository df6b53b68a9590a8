"""A decision about all of a dataset's images is made from a sample of them."""

import heapq
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress

from precomp.arrays import Array
from precomp.images.photos import BadSample, stored_values
from precomp.sources.record import Record

_DECODED_BYTES, _LEAST_DECODED = 2**28, 8
"""Large files are decoded only up to this total, if there are that many by then."""


def sample(records: Iterable[Record], count: int) -> list[Record]:
    """Choose by a hash of the names, which depends neither on their order nor on their splits."""
    return heapq.nsmallest(
        count, records, key=lambda r: (zlib.crc32(ascii(r.file).encode()), r.file)
    )


def decoded(records: Iterable[Record]) -> Iterator[tuple[Record, Array]]:
    """Yield the images' values as stored. Bad ones are left for the build to report."""
    total = 0
    for done, record in enumerate(records):
        if total > _DECODED_BYTES and done >= _LEAST_DECODED:
            return
        with suppress(BadSample):
            values = stored_values(record.file, record.path)
            total += values.nbytes
            yield record, values
