"""What is open in the workspace: a case and a model, and whether a result is theirs."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from napari_ttis.case.loading import Case, load_case
from napari_ttis.case.placement import MisfitError, placed
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.mismatch import Allowed
from napari_ttis.core.model.number_heads import number_head
from napari_ttis.core.records.correction import Correction
from napari_ttis.core.records.provenance import HEAD, same_content
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.run_inputs import Aspect, PlannedRun, same_run
from napari_ttis.io.files import source_of, unchanged_path
from napari_ttis.io.ids import same_id
from napari_ttis.io.model_code import open_model
from napari_ttis.io.remembered import recall, remember

if TYPE_CHECKING:
    from napari_ttis.core.model.own_model import OwnModel
    from napari_ttis.models.base import MilModel


@dataclass(frozen=True, kw_only=True, eq=False)
class Inputs(Case):
    """A case with the model that is to run on it."""

    model: "MilModel | OwnModel | None" = None
    allowed: Allowed = False
    """The mismatches between these inputs that the user has accepted."""

    def allowing(self, notes: Iterable[str]) -> "Inputs":
        if self.allowed is True:
            return self
        return replace(self, allowed=frozenset([*(self.allowed or ()), *notes]))

    def with_model(
        self, given: Any, choices: dict[str, Any] | None = None, *, remembers: bool = True
    ) -> "Inputs":
        """Open what `open_model` takes. A checkpoint's `choices` are by default those last used."""
        recalled, bag = _recalled_choices(given) if isinstance(given, Path) else {}, self.bag
        if number_head((choices or {}).get("options", {}).get(HEAD)):
            recalled.pop("class_names", None)
        model = open_model(
            given,
            example=None if bag is None else lambda: bag,
            remembers=remembers,
            **recalled | (choices or {}),
        )
        return replace(self, model=model).checked("close the embeddings first")

    def with_sources_of(self, result: Result) -> "Inputs":
        """Add a saved result's embeddings and model, as far as they are still there, unchanged."""
        if find_spec("torch") is None:  # a reviewer's install can do nothing with them
            return self
        inputs, info = self, result.model
        if path := unchanged_path(result.embeddings):
            with suppress(InputError):
                # First as the file has it, so that a note on an inferred size comes back too.
                inputs = load_case(self, embeddings=path, correction=result.correction)
                if not inputs.matches(result):
                    inputs = load_case(
                        self,
                        embeddings=path,
                        patch_size=result.patch_size,
                        correction=result.correction,
                    )
        if inputs.bag is None or not inputs.matches(result):
            return self
        if info and (path := unchanged_path(info.source, whole=True)):
            choices = {"class_names": result.class_names, "options": info.stated_options}
            with suppress(InputError):
                with_model = inputs.with_model(path, choices, remembers=False)
                if with_model.matches(result):
                    return with_model
        return inputs

    def attach_result(
        self, result: Result, correction: Correction | str | None = None
    ) -> Result | None:
        """Place a result on the open slide, with the open model's class names.

        Give None if it is not the result of these inputs.
        """
        if self.slide is not None:
            info, known = self.slide.info, result.slide
            if self.bag is not None:
                correction = None  # the bag took it
            if known and same_content(info.source, known.source) and not correction:
                result = result if known is info else replace(result, slide=info)
            else:
                try:
                    result = placed(result, info, correction)
                except MisfitError as error:
                    # A slide that is plainly another simply takes the result's place.
                    is_meant = error.correction or same_id(result.slide_id, self.slide.path.name)
                    if is_meant and self.bag is None:
                        raise
                    return None
        if not self.matches(result):
            return None
        if self.model is None or result.model is None or self.model.info == result.model:
            return result
        names = self.model.class_names or result.class_names
        if len(names) != len(result.class_names):
            raise InputError(
                f"The model has {len(result.class_names)} classes. Give one name for each."
            )
        notes = [note for note in result.notes if note not in result.model.notes]
        attached = replace(result, model=self.model.info, notes=(*notes, *self.model.info.notes))
        return attached.with_class_names(names)

    def matches(self, result: Result) -> bool:
        """Tell whether the bag and the model, as far as they are open, are this result's."""
        if self.bag is not None:
            known, fingerprint = Aspect.BAG, None
            if not self.is_bag_given:  # its source is enough, which saves a pass over the features
                known, fingerprint = Aspect.EMBEDDINGS, ""
            planned = PlannedRun.of(self.bag, None, result.settings, fingerprint=fingerprint)
            # A result may count rows of padding that the same file is now read without.
            is_as_long = len(self.bag) == len(result.clusters)
            if not (is_as_long and same_run(planned, result, known | Aspect.PLACEMENT)):
                return False
        if self.model is None:
            return True
        # The evidence for a number counts from the reference's median.
        reference = result.model.reference if result.model else ()
        info = self.model.info
        return info.is_same_model(result.model) and info.reference == reference

    def checked(self, remedy: str) -> "Inputs":
        """Refuse a bag and a model of different widths."""
        if self.bag is not None and self.model is not None:
            try:
                self.model.info.check_width(self.bag.features.shape[1], self.bag.name)
            except InputError as error:
                raise InputError(f"{error} To change both, {remedy}.") from error
        return self


def remember_choices(model: "MilModel | OwnModel") -> None:
    """Keep the class names and options that the user gave a checkpoint, under its content."""
    assert model.info.source is not None
    choices = {"class_names": list(model.output_names), "options": model.info.stated_options}
    remember("models", model.info.source, **choices)


def _recalled_choices(checkpoint: Path) -> dict[str, Any]:
    try:
        stored = recall("models", source_of(checkpoint))
    except OSError:  # opening it will name the fault
        return {}
    return {name: stored[name] for name in ("class_names", "options") if name in stored}
