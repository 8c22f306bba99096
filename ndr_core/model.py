"""Everything that `ndr train` fits, as one file of arrays."""

import hashlib
import zipfile
import zlib
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ndr_core.arrays import Array
from ndr_core.codebook import Codebook
from ndr_core.context import Context
from ndr_core.errors import NdrError
from ndr_core.judges import Judge
from ndr_core.texture import TextureSpace

DEFAULT_MODEL = Path(__file__).with_name("default_model.npz")
# Rises whenever the code would make other fingerprints, or other evidence, from the same arrays.
FORMAT = 2


@dataclass(frozen=True, kw_only=True)
class Model:
    codebook: Codebook
    context: Context | None  # None turns denoising off.
    texture: TextureSpace
    judges: tuple[Judge, ...]  # One for each stage of verification.

    @cached_property
    def id(self) -> str:
        """Names what shapes a fingerprint. Judges do not, so models that differ only in them share fingerprints."""
        digest = hashlib.sha256()
        for name, array in self._arrays().items():
            if not name.startswith("judge"):
                digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()[:16]

    @classmethod
    def load(cls, path: Path | None = None) -> "Model":
        path = path or DEFAULT_MODEL
        try:
            with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as arrays:
                if arrays["format"] != FORMAT:
                    raise NdrError(f"{path} is a model for another version of ndr: make a new one with `ndr train`.")

                def part(name: str, kind: type[Any]) -> Any:
                    return kind(**{field.name: arrays[f"{name}.{field.name}"] for field in fields(kind)})

                return cls(
                    codebook=part("codebook", Codebook),
                    context=part("context", Context) if "context.relatedness" in arrays else None,
                    texture=part("texture", TextureSpace),
                    judges=tuple(part(f"judge{i}", Judge) for i in range(arrays["judges"])),
                )
        except OSError as error:
            raise NdrError(f"the model {path} cannot be read ({error.strerror}): check the path.") from error
        except (KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise NdrError(f"{path} is not a model, or is damaged: make one with `ndr train`.") from error

    def save(self, path: Path) -> None:
        """The same model gives the same bytes: unlike numpy.savez, this leaves out the time."""
        with zipfile.ZipFile(path, "w") as archive:
            for name, array in self._arrays().items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                entry.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(entry, "w") as file:
                    np.save(file, array, allow_pickle=False)

    def _arrays(self) -> dict[str, Array]:
        parts: dict[str, Any] = {"codebook": self.codebook, "context": self.context, "texture": self.texture}
        parts |= {f"judge{i}": judge for i, judge in enumerate(self.judges)}
        return {"format": np.array(FORMAT), "judges": np.array(len(self.judges))} | {
            f"{name}.{field.name}": np.asarray(getattr(part, field.name), order="C")
            for name, part in parts.items()
            if part is not None
            for field in fields(part)
        }
