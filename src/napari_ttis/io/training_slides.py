"""The slides and patients that a model has seen, in a form that does not list them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from napari_ttis.io.ids import beginnings_of, id_key, patient_in, patient_key


@dataclass(frozen=True, kw_only=True)
class HashedSlides:
    """Salted hashes of ids and of features. They answer for an id that one has, and name none."""

    salt: str = ""
    hashes: frozenset[str] = frozenset()
    knows_slides: bool = True
    """Whether slides are recorded beside their patients."""

    @classmethod
    def of(
        cls,
        patients: Iterable[str],
        slide_ids: Iterable[str] = (),
        checksums: Iterable[str] = (),
    ) -> Self:
        """Record patients, and if they are known, their slides with each `Bag.checksum`."""
        contents = [f"features {checksum}" for checksum in sorted(checksums)]
        slides = [f"slide {id_key(slide_id)}" for slide_id in slide_ids]
        names = [*contents, *slides, *(f"patient {patient_key(name)}" for name in patients)]
        # From the features, so that the same training gives the same file.
        salt = hashlib.sha256(" ".join(contents).encode()).hexdigest()[:32]
        empty = cls(salt=salt, knows_slides=bool(slides))
        return replace(empty, hashes=frozenset(map(empty._hash_of, names)))

    def includes(self, slide_id: str, checksum: str) -> bool:
        """Tell whether the model has seen this slide under any name, or another of its patient."""
        return self.lists(slide_id) or self._hash_of(f"features {checksum}") in self.hashes

    def lists(self, slide_id: str, patient: str | None = None) -> bool:
        """Tell the same from the ids alone. `patient` is given where a label table tells it."""
        patients = {patient, patient_in(slide_id)}
        if not self.knows_slides:
            patients |= {id_key(slide_id), *beginnings_of(slide_id)}
        names = [f"patient {patient_key(name)}" for name in patients if name]
        names.append(f"slide {id_key(slide_id)}")
        return not self.hashes.isdisjoint(map(self._hash_of, names))

    def _hash_of(self, name: str) -> str:
        return hashlib.sha256(f"{self.salt} {name}".encode(errors="replace")).hexdigest()[:16]
