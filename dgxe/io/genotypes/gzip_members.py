"""Reading from the middle of a gzipped file. Each of the short members of bgzip is a place to start."""

import io
import os
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator

from isal import igzip, isal_zlib

from dgxe.io.genotypes.files import File

_READ_BYTES = 2**16
_SPACING = 2**20  # of the places that are remembered, in decompressed bytes

_cursor = threading.local()


class MaybeGzipped:
    def __init__(self, file: File) -> None:
        self.file = file
        self.gzipped = file.info()["size"] >= 2 and file.read(0, 2) == b"\x1f\x8b"
        self._plain_starts, self._member_starts = [0], [0]
        self._opening = os.urandom(8)

    def first_pass(self) -> io.BufferedReader:
        """The whole content. Reading it notes the places that `read` starts from."""
        return io.BufferedReader(_Joined(self._pieces()), 2**20)

    def read(self, start: int, stop: int) -> bytes:
        if not self.gzipped:
            return self.file.read(start, stop)
        nearest = bisect_right(self._plain_starts, start) - 1
        # Plain gzip has no place to start but the first, so a thread carries on from its last request.
        opening, position, plain = vars(_cursor).pop("at", (None, 0, None))
        if opening != self._opening or not self._plain_starts[nearest] <= position <= start:
            stream = self.file.open()
            stream.seek(self._member_starts[nearest])
            position, plain = self._plain_starts[nearest], igzip.open(stream)
            weakref.finalize(plain, stream.close)
        for skipped in range(position, start, _SPACING):
            plain.read(min(_SPACING, start - skipped))
        content = plain.read(stop - start)
        _cursor.at = self._opening, stop, plain
        return content

    def _pieces(self) -> Iterator[bytes]:
        with self.file.open() as stream:
            pieces = iter(lambda: stream.read(_READ_BYTES), b"")
            yield from self._decompressed(pieces) if self.gzipped else pieces

    def _decompressed(self, pieces: Iterator[bytes]) -> Iterator[bytes]:
        member, n_read, n_plain = None, 0, 0
        for piece in pieces:
            n_read += len(piece)
            while piece:
                if member is None:
                    member = isal_zlib.decompressobj(wbits=31)
                    if n_plain >= self._plain_starts[-1] + _SPACING:
                        self._plain_starts.append(n_plain)
                        self._member_starts.append(n_read - len(piece))
                try:
                    plain = member.decompress(piece)
                except isal_zlib.error as error:  # type: ignore[misc]
                    raise self.file.truncated(str(error)) from None
                n_plain += len(plain)
                yield plain
                piece, member = (member.unused_data, None) if member.eof else (b"", member)
        # bgzip ("BC" in the header) ends with an empty member, so that a cut between members shows.
        if member is not None or (
            self.file.read(12, 14) == b"BC" and any(self.file.read(n_read - 4, n_read))
        ):
            raise self.file.truncated("its compressed data end too soon")


class _Joined(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
