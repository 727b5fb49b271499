"""Adding parts to the zip archive, quickly."""

from collections.abc import Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

from isal import isal_zlib

_LEVEL = 1  # Higher levels save under 3% on rows of numbers.
_WORTH_A_THREAD = 100_000


def add_part(archive: ZipFile, name: str, chunks: Iterable[str], *, huge: bool = False) -> None:
    """Compress `chunks` into a part. `huge` allows over 2 GB, in a form that older programs refuse."""
    info = ZipInfo(name)
    info.compress_type = ZIP_DEFLATED
    with archive.open(info, "w", force_zip64=huge) as part, ThreadPoolExecutor(1) as worker:
        # zipfile offers no choice of deflate library, and isal is several times as fast as zlib.
        part._compressor = isal_zlib.compressobj(_LEVEL, isal_zlib.DEFLATED, -15)  # type: ignore[attr-defined]
        pending: Future[int] | None = None
        for chunk in chunks:
            data = chunk.encode()
            if pending:
                pending.result()
            if len(data) < _WORTH_A_THREAD:
                part.write(data)
            else:  # Compression releases the GIL, so the next chunk is built meanwhile.
                pending = worker.submit(part.write, data)
        if pending:
            pending.result()
