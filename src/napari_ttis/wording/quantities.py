"""What the reader of a figure or a report must know of a risk or a value."""

from napari_ttis.core.model.tasks import Quantity, Survival
from napari_ttis.core.records.measure import Measure, Origin, measure_of
from napari_ttis.core.records.result import Result
from napari_ttis.wording.captions import weights_in_words

_ORIGINS = {
    Origin.MEDIAN: "the training patients' median",
    Origin.ALL_PATCHES: "the slide's own {noun} from all patches, so it only sets a slide's "
    "tissues against each other",
    Origin.MEAN_EMBEDDINGS: "the {noun} of a bag in which every patch is the mean embedding",
}


def origin_in_words(measure: Measure) -> str:
    """Say what the evidence is measured in, and what it counts from."""
    origin = _ORIGINS[measure.origin].format(noun=measure.noun)
    unit = measure.target or f"the {measure.noun}"
    return f"Evidence is in the unit of {unit}, and counts from {origin}."


def how_to_read(result: Result) -> list[str]:
    """Say how to read a result's number and its evidence. A classifier needs none of this."""
    if result.blend is None or not isinstance(result.task, Quantity):
        return []
    sentences = []
    if isinstance(result.task, Survival):
        sentences.append(
            "A higher risk is worse. It is no probability, and means something only beside other "
            "patients' risks from the same model."
        )
    if measure := measure_of(result.explained):
        sentences.append(origin_in_words(measure))
    return [*sentences, str(weights_in_words(result))]
