"""The file: a zip archive of `manifest.json` and one `.npy` member for each array."""

import functools
import importlib.metadata
import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from jaxminimax.games.records import State
from jaxminimax.host.atomic import atomic_write
from jaxminimax.storage.encoding import Decoder, Encoder, Unusable

# Raise it when the manifest, a game's fields or a state's arrays change their meaning.
FORMAT = 2

_MANIFEST = "manifest.json"
# What `zipfile`, `json`, NumPy and the decoder raise on bytes that they did not write.
_DAMAGE = (
    zipfile.BadZipFile,
    AttributeError,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def save(path: str | os.PathLike[str], value: Any, state: State | None = None) -> None:
    """Writes a strategy and its state, a game, or plain data, for `load` to give back.

    The file holds no code, and takes the place of an older one only once it is whole.

    Args:
        path: Where to write. No suffix is added.
        value: A game, a strategy, `Streams`, an array, a number, a string or None, or lists,
            tuples and dicts of them. Batches made by `jax.vmap` are fine. Inside a container, a
            state follows its strategy: `{"strategy": strategy, "state": state, "rows": 12}`.
        state: Short for saving the pair `(value, state)`.

    Raises:
        TypeError: If something in `value` cannot be saved. No file is touched.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "run.jmx")
        ...     save(path, {"names": ["north", "south"], "levels": np.arange(2)})
        ...     load(path)
        {'names': ['north', 'south'], 'levels': array([0, 1])}
    """
    if not isinstance(path, (str, os.PathLike)):
        raise TypeError(f"save takes the path first, got {type(path).__name__}")
    encoder = Encoder()
    content = encoder.node(value if state is None else (value, state))
    manifest = {"format": FORMAT, "jaxminimax": _release(), "content": content}
    # A bare ZipInfo has a fixed date, so that equal values give equal files.
    with atomic_write(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest))
        for index, array in enumerate(encoder.arrays):
            with archive.open(zipfile.ZipInfo(f"{index}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load(path: str | os.PathLike[str]) -> Any:
    """What `save` wrote: after `save(path, strategy, state)`, the pair `(strategy, state)`.

    Play goes on from a loaded state bit for bit, on the same release and kind of device.

    Raises:
        ValueError: If the file is cut short, damaged, in a newer format or not from `save`, or
            if it holds float64 arrays while JAX's 64-bit mode is off.
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                return _decode(archive)
        except Unusable as error:
            raise ValueError(f"cannot load {path}: {error}") from None
        except _DAMAGE as error:
            raise ValueError(
                f"cannot load {path}: it is truncated, damaged or not written by jaxminimax.save "
                f"({error})"
            ) from error


def _decode(archive: zipfile.ZipFile) -> Any:
    # `save` compresses nothing, so memory stays in proportion to the file's size.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("it is a compressed archive")
    manifest = json.loads(archive.read(_MANIFEST))
    if manifest["format"] > FORMAT:
        raise Unusable(
            f"it is in format {manifest['format']}, from jaxminimax {manifest.get('jaxminimax')}, "
            f"and this release reads formats up to {FORMAT}. Upgrade jaxminimax"
        )

    def read(index: int) -> np.ndarray:
        # Reading the member whole checks its CRC before NumPy trusts its header.
        member = io.BytesIO(archive.read(f"{index}.npy"))
        return np.lib.format.read_array(member, allow_pickle=False)

    current = (manifest["format"], manifest["jaxminimax"]) == (FORMAT, _release())
    return Decoder(read, manifest["format"], current).value(manifest["content"])


@functools.cache
def _release() -> str:
    return importlib.metadata.version("jaxminimax")
