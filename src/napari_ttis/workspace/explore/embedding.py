"""Making embeddings and text guidance for what is open, and taking them into the workspace."""

from pathlib import Path

from napari_ttis.case.loading import given_mpp
from napari_ttis.core.model.mismatch import model_mismatches
from napari_ttis.core.records.bag import Bag
from napari_ttis.core.suffixes import store_of
from napari_ttis.encoding.choice import Choice
from napari_ttis.encoding.feature_files import width_in
from napari_ttis.encoding.tiling import Tiling
from napari_ttis.io.slides.base import Slide
from napari_ttis.workspace.explore.inputs import Inputs
from napari_ttis.workspace.explore.request import Request
from napari_ttis.workspace.explore.state import Workspace


def usual_folder(slide: Slide, tiling: Tiling, choice: Choice) -> Path:
    """TRIDENT's layout, in which the file is found when the slide is next opened."""
    patches = f"{tiling.magnification:g}x_{tiling.size}px_0px_overlap"
    return slide.path.parent / patches / f"features_{choice.folder_name}"


def usual_aligned_file(bag: Bag, choice: Choice) -> Path:
    """In a folder that pairing skips, so that the slide still has one set of embeddings."""
    assert bag.source is not None
    folder = store_of(bag.source.path).parent
    return folder / f"for-prompts_{choice.folder_name}" / f"{bag.slide_id}.h5"


def model_warning(inputs: Inputs, choice: Choice) -> str | None:
    """Worth knowing before an hour of embedding."""
    if inputs.model is None:
        return None
    info, preset = inputs.model.info, choice.preset
    if preset and info.input_width not in (None, preset.width):
        return (
            f"{info.name} expects {info.input_width:,} features, but {preset.title} gives "
            f"{preset.width:,}. The model will be closed."
        )
    if info.encoder is None:
        return f"{info.name} does not name its encoder. Choose the one that it was trained on."
    return " ".join(model_mismatches(info, choice.model, None)) or None


def open_embedded(workspace: Workspace, slide: Slide, file: Path) -> None:
    """Open and run new embeddings, unless the user has since gone on to another slide."""
    shown, model = workspace.inputs.slide, workspace.inputs.model
    if shown is not None and shown.path != slide.path:
        workspace.saved.emit(file)
        return
    if model is not None and model.info.input_width not in (None, width_in(file)):
        workspace.files.close("model")
    mpp = given_mpp(slide)
    workspace.files.open(Request(slide=slide.path, mpp=mpp, embeddings=file, pair=False, run=True))
