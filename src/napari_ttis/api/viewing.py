"""The viewer, from a script or a notebook."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_ttis.api.arguments import as_result, bag_or_path, is_path, slide_or_path
from napari_ttis.case.loading import with_its_slide
from napari_ttis.cli.options import require_display
from napari_ttis.core.arrays import Ints
from napari_ttis.core.errors import InputError
from napari_ttis.core.records.result import Result
from napari_ttis.gui.canvas.backdrop import size_around
from napari_ttis.gui.canvas.layer_data import LayerData, layer_data
from napari_ttis.io.model_code import named_model
from napari_ttis.workspace.explore.request import Request

if TYPE_CHECKING:
    from napari import Viewer


def view(
    slide: Any = None,
    bag: Any = None,
    model: Any = None,
    result: Any = None,
    scores: Any = None,
    viewer: "Viewer | None" = None,
    *,
    allow_mismatch: bool = False,
) -> "Viewer":
    """Open a slide in napari, with the TTIS dock. Any argument may be left out.

    It returns once the prediction is on show. In IPython and Jupyter the window then stays live;
    a script keeps it open with `napari.run()`.

    Parameters
    ----------
    slide : Slide or path
    bag : Bag or path
        Without a result, TTIS is run on it.
    model : torch module or path
        A list of two compares them. `bag` is then one for both, or a list with one for each.
    result : Result or path
        Its files are opened too, if they are unchanged and no object is given in their place.
    scores : dict of (N,) arrays by name, or the path of a table or a CLAM block map
        Your own values for the patches, which become maps.
    viewer : napari.Viewer
        By default, a new one.
    allow_mismatch : bool
        As for `run`.

    Returns
    -------
    napari.Viewer
        `current_result` and `picked` read from it.

    Raises
    ------
    InputError
        If an argument cannot be read, or they do not belong together.

    Examples
    --------
    >>> viewer = ttis.view("a.tiff", "a.h5", "model.safetensors")
    >>> ttis.current_result(viewer).patches
    400
    >>> viewer.close()
    """
    bags, models = (list(one) if isinstance(one, list | tuple) else [one] for one in (bag, model))
    if not (1 <= len(bags) <= len(models) <= 2):
        raise InputError("Give one model or two, and one bag or one for each model.")
    bags = [None if each is None else bag_or_path(each) for each in bags] + [None]
    models = [named_model(each) if is_path(each) else each for each in models] + [None]
    if result is not None:
        result = Path(result).expanduser() if is_path(result) else as_result(result)
    request = Request(
        result=result,
        slide=None if slide is None else slide_or_path(slide),
        embeddings=bags[0],
        model=models[0],
        second_model=models[1],
        second_embeddings=bags[1],
        scores=() if scores is None else (scores,),
        allow_mismatch=allow_mismatch,
        pair=all(each is None or is_path(each) for each in (slide, bags[0], result)),
        run=result is None and (bags[0] is not None or models[0] is not None),
    )
    if viewer is None:
        require_display()
    from napari_ttis.gui.launch import show_in

    return show_in(viewer, request)


def current_result(viewer: "Viewer") -> Result | None:
    """The result that a viewer's dock shows now, with its ratio, exclusions and explanations.

    Parameters
    ----------
    viewer : napari.Viewer

    Returns
    -------
    Result or None
        While two models are compared, its `other` is the second one's result.

    Examples
    --------
    >>> viewer = ttis.view(bag="a.h5")
    >>> ttis.current_result(viewer).slide_id
    'a'
    >>> viewer.close()
    """
    from napari_ttis.gui.launch import finished_result

    return finished_result(viewer)


def picked(viewer: "Viewer") -> Ints:
    """The rows of the patches that are picked in a viewer, or else of the one that was clicked.

    Parameters
    ----------
    viewer : napari.Viewer

    Returns
    -------
    array of row numbers
        Ascending; empty if nothing is picked.

    Examples
    --------
    >>> viewer = ttis.view(bag="a.h5")
    >>> len(ttis.picked(viewer))
    0
    >>> viewer.close()
    """
    from napari_ttis.gui.launch import dock_of

    rows = dock_of(viewer).inspection.chosen_rows()
    return np.array([], np.int64) if rows is None else np.sort(rows)


def layers(result: Any, slide: Any = None) -> list[LayerData]:
    """Give a result as napari layers that lie on its slide. It needs neither napari nor a display.

    Parameters
    ----------
    result : Result or path
    slide : Slide or path, optional
        Give it if the result was run without its slide, since the layers take their scale from
        it. Without any, they count in the unit of the patches' positions.

    Returns
    -------
    list of (data, options, layer type) tuples
        Labels of the spatial clusters, of the sub-clusters, of each view's selection and of any
        tissue types, and then Points. Only the first is visible.

        Label 0 is the background, so a cluster's label is its number plus 1, a kept patch's is 1,
        and a type's is its number. Excluded patches are background. Where patches overlap, the
        later row shows. The data are read-only pyramids in steps of two, from the slide's level 0
        down. They are drawn as they are sliced, so take `np.asarray` only of a level that fits in
        memory.

        The Points lie at the middles of the patches, in the bag's order. Their features are the
        columns of `Result.to_dataframe`.

    Raises
    ------
    InputError
        If the patches have no positions or no size, or the slide is not theirs.

    Examples
    --------
    >>> result = ttis.run(ttis.read_bag("a.h5", slide="a.tiff"))
    >>> levels, options, kind = ttis.layers(result)[0]
    >>> options["name"], kind
    ('Spatial clusters', 'labels')
    >>> x, y = result.coords[7]
    >>> print(levels[0][y, x] - 1 == result.clusters[7])
    True
    """
    shown = as_result(result)
    if slide is not None:
        shown, _ = with_its_slide(shown, path=slide_or_path(slide))
    if shown.coords is None:
        raise InputError(
            f"The patches of {shown.slide_id} have no positions, so they cannot be laid on a "
            "slide. Run it on embeddings with coordinates."
        )
    if shown.patch_size is None:
        raise InputError(
            f"The patch size of {shown.slide_id} is unknown, so its patches cannot be laid on a "
            "slide. Run it again with one: ttis.read_bag(path, patch_size=...)."
        )
    size = shown.slide.size if shown.slide else size_around(shown.coords, shown.patch_size)
    return layer_data(shown, size, shown.mpp)
