"""The slides and patients that a model has seen, in a form that does not list them."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

from napari_ttis.io.ids import beginnings_of, id_key, patient_in, patient_key


@dataclass(frozen=True, kw_only=True)
class HashedSlides:
    """Salted hashes of ids and of features. They answer for an id that one has, and name none."""

    salt: str = ""
    hashes: frozenset[str] = frozenset()
    ids_start_with_patient: bool = False
    """Whether a slide's id tells its patient, as P7-A does, or may do so for all that is known."""

    @classmethod
    def of_patients(cls, patients: Iterable[str]) -> Self:
        """Record patients whose slides are not known."""
        return cls(ids_start_with_patient=True)._with(f"patient {patient_key(p)}" for p in patients)

    @classmethod
    def of_slides(cls, patients: Mapping[str, str], checksums: Iterable[str]) -> Self:
        """Record slides by their ids, their patients, and each one's `Bag.checksum`."""
        contents = [f"features {checksum}" for checksum in sorted(checksums)]
        names = [f"slide {id_key(slide_id)}" for slide_id in patients]
        names += [f"patient {patient_key(patient)}" for patient in patients.values()]
        empty = cls(
            # From the features, so that the same training gives the same file.
            salt=hashlib.sha256(" ".join(contents).encode()).hexdigest()[:32],
            ids_start_with_patient=all(
                patient_key(p) in beginnings_of(s) for s, p in patients.items()
            ),
        )
        return empty._with([*contents, *names])

    def includes(self, slide_id: str, checksum: str) -> bool:
        """Tell whether the model has seen this slide under any name, or another of its patient."""
        return self.lists(slide_id) or self._hash_of(f"features {checksum}") in self.hashes

    def lists(self, slide_id: str, patient: str | None = None) -> bool:
        """Tell the same from the ids alone. `patient` is given where a label table tells it."""
        patients = {patient, patient_in(slide_id)}
        if self.ids_start_with_patient:
            patients |= {id_key(slide_id), *beginnings_of(slide_id)}
        names = [f"patient {patient_key(name)}" for name in patients if name]
        names.append(f"slide {id_key(slide_id)}")
        return not self.hashes.isdisjoint(map(self._hash_of, names))

    def _with(self, names: Iterable[str]) -> Self:
        return replace(self, hashes=frozenset(map(self._hash_of, names)))

    def _hash_of(self, name: str) -> str:
        return hashlib.sha256(f"{self.salt} {name}".encode(errors="replace")).hexdigest()[:16]
