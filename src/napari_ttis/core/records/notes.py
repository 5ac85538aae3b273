"""What a bag, a model or a result says about itself: each kind of note, worded once."""

import re
from collections.abc import Iterable
from enum import Enum, auto
from string import Formatter
from typing import Any


class Severity(Enum):
    INFO = auto()
    WARNING = auto()
    """It may change what the result means."""


class NoteKind(Enum):
    """Call a member with its values to make a `Note`. Results store the members' names.

    Older results hold only the words, by which `recognised` knows them: to reword a kind, keep
    its old wording as a member of its own.
    """

    NO_POSITIONS = "The patches have no positions: they are scored, but cannot be overlaid."
    IN_MICRONS = "The positions are in µm, and stay so until the slide and its µm/px are known."
    POSITIONS_NEARBY = "The positions come from {file}, matched by name and count."
    POSITIONS_MISCOUNTED = (
        "{file} is not used: it lists {listed:,} patches, but there are {count:,} embeddings."
    )
    POSITIONS_DIFFER = "The patch files {files} differ, so neither is used."
    POSITIONS_REPEATED = "{repeats:,} of {count:,} patches have the same position as another."
    POSITIONS_ROUNDED = "The coordinates are stored as float16, which has rounded them."
    POSITIONS_IN_PATCHES = (
        "The coordinates are 1 apart: they seem to count patches, not level-0 pixels."
    )
    LEVEL_0_ASSUMED = (
        "TIAToolbox counts pixels at the resolution of the extraction, which it does not store. "
        "Level 0 is assumed: check that the patches lie on the tissue."
    )
    STAMP_1 = (
        "STAMP 1 stores neither its tile size nor its axis order. Its default of 256 µm and the "
        "order x, y are assumed: check that the patches lie on the tissue."
    )
    SIZE_UNKNOWN = "The patch size is unknown: the patches cannot be overlaid until it is set."
    SIZE_INFERRED = (
        "Patch size {size:g} {unit} is inferred from the spacing; set it if patches overlap."
    )
    SIZES_DIFFER = "The patch files {files} state different sizes."
    SIZE_BELOW_STRIDE = (
        "The file states {size:g} {unit} patches, {stride:g} {unit} apart. Check the patch size."
    )
    LEVEL_UNKNOWN = "The patches are {size:g} px at level {level:g}, whose scale is not known."
    TILES_NOT_SQUARE = (
        "The tiles are {width:g} × {height:g} px; the square at their top left is drawn."
    )
    AUGMENTED_ROWS = "{count:,} rows of augmented copies are left out."
    ZERO_ROWS = "{blank:,} of {count:,} embeddings are all zero: padding, or failed patches."
    PADDING_LEFT_OUT = "Rows of padding are left out ({count:,})."
    ZERO_ROWS_LEFT_OUT = (
        "All-zero rows are left out ({count:,}), from row {first:,} on. The later patches are "
        "numbered without them."
    )
    PATCHES_ENLARGED = (
        "The slide was scanned at {scanned:g}×, so its patches are enlarged to {magnification:g}×, "
        "and lack the detail that the encoder expects."
    )
    ONLY_REGIONS = "Only the patches inside outlined regions were embedded."
    SYNTHETIC = (
        "Synthetic demo: the tissue is drawn by code, and the model has seen only such tissue."
    )

    NO_SLIDE = "No slide named {slide} was found, so the coordinates are unchecked."
    MISPLACED = "The patches may be misplaced on {slide}: {finding} Likely cause: {cause}"
    CORRECTED = "The coordinates were corrected on request: {steps}"
    OTHER_SLIDE_NAME = (
        "The embeddings are named {file}, but the slide is {slide}. Check that they belong "
        "together."
    )
    SCALE_TYPED = "The scale, {mpp:g} µm/px, was typed in, not read from the slide."
    THUMBNAIL_SHOWN = "Showing a thumbnail: choose {slide} for detail."

    # Only stored results and checkpoints hold these three, since a model is now asked about.
    RELU_ASSUMED = "ReLU activation assumed."
    OPTIONS_ASSUMED = "Model options assumed: {options}."
    LOGIT_ASSUMED = (
        "The model's single output is assumed to be a classifier's logit (head=sigmoid). If it "
        "is a survival risk or a regression, these probabilities mean nothing."
    )
    FIRST_LABEL = (
        "The model has a sigmoid for each label, and the first is explained (head={head}). "
        "The option head chooses another."
    )
    THRESHOLD = (
        "The second class is predicted from a probability of {threshold:.3g} on, the threshold "
        "that the model's training chose."
    )
    FORWARD_ONLY = (
        "The model has only a forward. It is given {shape} features, and its {output} is read as "
        "{reading}. The views' logits are blended, which equals the paper's blend if its "
        "classifier is linear. Its evidence starts the attention and class views."
    )
    POOL_NOT_USED = (
        "The model's pool and classify do not give what its forward does, so they are not used."
    )
    RANDOM_MODEL = (
        "The model draws random numbers when it predicts. They are fixed here, and other draws "
        "would give other probabilities."
    )
    RANDOM_NUMBER_MODEL = (
        "The model draws random numbers when it predicts. They are fixed here, and other draws "
        "would give another answer."
    )
    NOT_LEARNT = (
        "The model has not learnt: on its own {part} slides it does little or no better than "
        "guessing, so its prediction may mean nothing."
    )
    UNFAMILIAR = (
        "This slide is unlike those that the model was trained on, so its prediction may mean "
        "nothing. The map of unfamiliar patches shows where."
    )
    CALIBRATED = (
        "The blend is calibrated, by a shift that was learnt on {slides:,} validation slides."
    )
    NOT_CALIBRATED = (
        "The blend is not calibrated: the shift was learnt for another model, or other settings."
    )
    OTHER_ENCODER = (
        "The model was trained on {trained_on} features, but these are from {encoder}, so its "
        "prediction may mean nothing."
    )
    OTHER_ENCODER_NAME = (
        "The model was trained on {trained_on} features, but these are from {encoder}. Unless "
        "both names mean one encoder, its prediction may mean nothing."
    )
    OTHER_PATCH_SIZE = (
        "The model was trained on patches of {trained_size:.0f} µm, but these are {size:.0f} µm "
        "wide, so its prediction may mean nothing."
    )
    MIXED_PATCH_SIZES = (
        "The slides were tiled at different magnifications: the patches of {file} are "
        "{size:.0f} µm wide, but those of {slide} {other_size:.0f} µm."
    )
    MIXED_ENCODERS = (
        "The slides are from different encoders: {file} is from {trained_on}, but {slide} from "
        "{encoder}."
    )

    NO_VIEW = "No {view} view: it needs {needs}."
    VIEW_EMPTIED = "The {view} view drops out of the blend: every patch that it kept is excluded."
    NO_GRADIENTS = (
        "The model gives no gradients for its input, so its evidence could not be worked out. "
        "Each patch's own logit, if it has one, is shown instead."
    )
    FEW_PATCHES_KEPT = (
        "Each view keeps {kept:,} patches, fewer than the {subclusters:,} sub-clusters, so the "
        "smallest sub-clusters are left out."
    )
    GPU_MEMORY = "The GPU ran out of memory, so this run finished on the CPU."
    VECTORS_OF_OTHER_ENCODER = (
        "The class vectors and the embeddings come from different encoders ({encoders}), so their "
        "match may mean little."
    )
    ENCODER_ASSUMED = (
        "The embeddings do not name their encoder, and are taken to be from {encoder}. If they "
        "are not, their match with the text may mean little."
    )
    ALIGNED_RENAMED = "The aligned embeddings have another name. Check that they are of this slide."
    OUT_OF_DATE = (
        "Out of date: the last run did not finish this slide, so this is an earlier result."
    )

    HELD_OUT = "Held out: this slide is in the test set of the model's fold ({fold})."
    EXTERNAL = "Held out: this slide was tested as one of another cohort than the model's."
    HELD_OUT_BY_STAMP = (
        "Held out: this slide is in the test set of the model's fold ({fold}). STAMP may have "
        "chosen the epoch on that set, which flatters the model."
    )
    UNLISTED = (
        "It is unknown whether the model has seen this slide: the split of its fold ({fold}) does "
        "not list it."
    )
    IN_CHECKPOINT = (
        "Trained on: the checkpoint knows this slide or its patient from its training, so the "
        "prediction is no fair test."
    )
    PATIENT_SEEN = (
        "Trained on: another slide of this patient is in the training or validation set of the "
        "model's fold ({fold}), so the prediction is no fair test."
    )
    VALIDATED_ON = (
        "Trained on: this slide is in the validation set of the model's fold ({fold}), which "
        "guided the training, so the prediction is no fair test."
    )
    TRAINED_ON = (
        "Trained on: this slide is in the training set of the model's fold ({fold}), so the "
        "prediction is no fair test."
    )

    NO_REGIONS = "{file} outlines no area."
    REGIONS_LEFT_OUT = "Left out: {what} ({count:,})."
    REGIONS_REPAIRED = "Repaired: outlines that cross themselves ({count:,})."
    REGIONS_SUBTRACTED = "Subtracted from the tumour, as in CAMELYON: exclusions ({count:,})."
    REGIONS_MOVED = "The annotations count from the scanned bounds, as in QuPath: x {x:,}, y {y:,}."

    NO_TISSUE_SHOWN = "The slide is not known, so no tissue is shown."
    NO_PATCHES_SHOWN = "Without the slide, the report shows no patches. Locate it."
    LETTERS_MISSING = (
        "No installed font has the letters {letters}. They show as boxes, except in an SVG. "
        "Install Noto Sans CJK, or hide the names."
    )
    BOUNDS_UNKNOWN = (
        "The slide is not known, so positions count from its canvas. In QuPath they will be "
        "shifted if it has scanned bounds, as .mrxs and .scn do. Locate it (--slides DIR) to be "
        "sure."
    )

    @property
    def severity(self) -> Severity:
        return Severity.INFO if self in _PLAIN_FACTS else Severity.WARNING

    def __call__(self, **values: Any) -> "Note":
        note = Note(_Wording().format(self.value, **values))
        note.kind, note.values = self, values
        return note


_PLAIN_FACTS = {
    NoteKind.HELD_OUT,
    NoteKind.EXTERNAL,
    NoteKind.SIZE_INFERRED,
    NoteKind.THUMBNAIL_SHOWN,
    NoteKind.ONLY_REGIONS,
    NoteKind.SYNTHETIC,
    NoteKind.NO_VIEW,
    NoteKind.FORWARD_ONLY,
    NoteKind.CALIBRATED,
    NoteKind.PADDING_LEFT_OUT,
    NoteKind.THRESHOLD,
    NoteKind.FIRST_LABEL,
    NoteKind.POOL_NOT_USED,
}


class Note(str):
    """A sentence that knows its kind and values. Plain text may stand wherever a note does."""

    kind: NoteKind
    values: dict[str, Any]


class _Wording(Formatter):
    def format_field(self, value: Any, format_spec: str) -> str:
        """A recognised note's numbers are text already."""
        return value if isinstance(value, str) else format(value, format_spec)


def kind_of_note(note: str) -> NoteKind | None:
    return note.kind if isinstance(note, Note) else None


def is_warning(note: str) -> bool:
    return not isinstance(note, Note) or note.kind.severity is Severity.WARNING


def has(notes: Iterable[str], kind: NoteKind) -> bool:
    return any(kind_of_note(note) is kind for note in notes)


def without(notes: tuple[str, ...], *kinds: NoteKind) -> tuple[str, ...]:
    return tuple(note for note in notes if kind_of_note(note) not in kinds)


def recognised(text: str) -> str:
    """The note that a result stored as words alone, or else the text itself."""
    for kind in NoteKind:
        parts = list(Formatter().parse(kind.value))
        pattern = "".join(re.escape(words) + ("(.*)" if name else "") for words, name, *_ in parts)
        if found := re.fullmatch(pattern, text, re.DOTALL):
            names = (name for _, name, *_ in parts if name)
            return kind(**dict(zip(names, found.groups(), strict=True)))
    return text
