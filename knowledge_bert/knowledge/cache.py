"""Encoded texts, kept on disk. A file that is damaged in any way is dropped, and its texts are encoded again."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..files.hashing import digest
from ..runtime.storage_arrays import map_arrays, write_arrays

logger = logging.getLogger(__name__)


def _keys(texts: Sequence[str]) -> np.ndarray:
    hashes = (hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(hashes), np.uint64)


class EncodingCache:
    """`folder` belongs to one encoder. Each file holds some texts' hashes and vectors, and is named by its checksum."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, texts: Sequence[str]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The indices of some of the texts, with their vectors."""
        wanted = _keys(texts)
        for path in sorted(self._folder.glob("*.safetensors")):
            try:
                arrays = map_arrays(path)[0]
                keys, vectors = arrays["keys"], arrays["vectors"]
                found = np.flatnonzero(np.isin(wanted, keys))
                is_whole = not len(found) or digest([keys, vectors]) == path.stem
            except (OSError, ValueError, KeyError):
                is_whole = False
            if not is_whole:
                with suppress(OSError):
                    path.unlink()
            elif len(found):
                yield found, vectors[np.searchsorted(keys, wanted[found])]

    def write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        keys, first = np.unique(_keys(texts), return_index=True)
        arrays = {"keys": keys, "vectors": vectors[first]}
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            write_arrays(self._folder / f"{digest(arrays.values())}.safetensors", arrays, {})
        except OSError as error:  # the run needs no cache
            logger.info("These encodings are not cached: %s", error)
