"""The public calls that run a model on a bag."""

import os
from collections.abc import Iterable
from dataclasses import replace
from numbers import Integral
from typing import Any

import torch

from napari_ttis.api.arguments import as_bag, as_bags, as_model, as_result, as_settings, is_path
from napari_ttis.core.engine import Engine
from napari_ttis.core.errors import InputError
from napari_ttis.core.explaining import removal
from napari_ttis.core.explaining.completion import Wanted, complete
from napari_ttis.core.explaining.what_if import check_model
from napari_ttis.core.explaining.what_if import what_if as predict_without
from napari_ttis.core.model.own_model import describe
from napari_ttis.core.patients import PatientEngine, PatientResult, check_joinable
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.bag import Bag, as_mask, as_numbers
from napari_ttis.core.records.class_vectors import as_class_vectors
from napari_ttis.core.records.deletion import DeletionCurve
from napari_ttis.core.records.result import Result
from napari_ttis.core.records.settings import MOST_SEEDS, Settings

PathLike = str | os.PathLike[str]


def run(
    bag: Bag | PathLike,
    model: Any = None,
    settings: Settings | None = None,
    *,
    device: str | torch.device = "auto",
    guidance: Any = None,
    keep: Any = None,
    reuse: Result | PathLike | None = None,
    evidence: bool = True,
    seeds: int = 1,
    deletion_curve: bool = False,
    calibration: PathLike | None = None,
    allow_mismatch: bool = False,
    progress: Progress | None = None,
) -> Result:
    """Run Test-Time Instance Selection on a bag.

    The same input and seed give the same result, and no argument is changed.

    Parameters
    ----------
    bag : Bag or path
        The slide's patch embeddings.
    model : torch module or path, optional
        From `load_model`, or your own, with `pool` and `classify` or with only `forward`. Without
        one there are clusters and selections, but no prediction.
    settings : Settings, optional
        How to cluster, sample and blend.
    device : str or torch.device
        "auto" takes CUDA if there is one. If the device runs out of memory the run finishes on
        the CPU, and the result's notes say so.
    guidance : (C, D) array, or class vectors from `load_class_vectors`, optional
        Class vectors at which the class view starts, in place of the patches' own logits.
    keep : array of row numbers or (N,) booleans, optional
        Run on these rows alone. The result keeps the bag's row numbers.
    reuse : Result, optional
        An earlier result, whose clusters and orderings are taken over as far as they apply.
    evidence : bool
        False leaves out what takes further passes of the model: the search for the `decisive`
        patches, the hotspots' tests, and `Result.evidence` for a model without exact shares.
    seeds : int
        With more than one, TTIS is repeated with the next seeds, and `Result.seeds` has each blend.
    deletion_curve : bool
        Whether to test the evidence, as `Result.deletion`, which takes about 40 more passes.
    calibration : path, optional
        The calibration.json of an evaluation of this model, whose shift is applied to the blend.
    allow_mismatch : bool
        Accept features of another encoder or magnification than the model or the class vectors
        were made for. The result's notes then say so.
    progress : callable, optional
        Called with a stage's name and its finished share. Raising from it cancels the run.

    Returns
    -------
    Result

    Raises
    ------
    InputError
        If the model, the class vectors or `keep` do not fit the bag, or the device cannot be used.

    Examples
    --------
    >>> bag = ttis.Bag(np.random.default_rng(0).normal(size=(100, 8)))
    >>> result = ttis.run(bag)
    >>> more = ttis.run(bag, settings=ttis.Settings(ratio=0.5), reuse=result)
    >>> result.budget, more.budget
    (30, 50)
    """
    if not isinstance(seeds, Integral) or not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"'seeds' is {seeds!r}. Give a whole number from 1 to {MOST_SEEDS}.")
    if is_path(guidance):
        from napari_ttis.io.class_vectors import load_class_vectors

        guidance = load_class_vectors(guidance)
    settings = as_settings(settings)
    reuse = None if reuse is None else as_result(reuse, "argument 'reuse'")
    bag = as_bag(bag)
    model = as_model(model, bag)
    if calibration is not None:
        from napari_ttis.io.calibrations import calibrated, load_calibrations

        info = None if model is None else describe(model)
        settings = calibrated(
            settings, load_calibrations(calibration), info, as_class_vectors(guidance)
        )
    engine = Engine(
        bag, model, device=device, guidance=guidance, keep=keep, allow_mismatch=allow_mismatch
    )
    result = engine.run(settings, reuse=reuse, progress=progress)
    wanted = Wanted(evidence, seeds=int(seeds), deletion_curve=deletion_curve)
    return complete(engine, result, wanted, progress)


def run_patient(
    bags: Iterable[Bag | PathLike],
    model: Any,
    settings: Settings | None = None,
    *,
    device: str | torch.device = "auto",
    guidance: Any = None,
    evidence: bool = True,
    calibration: PathLike | None = None,
    allow_mismatch: bool = False,
    progress: Progress | None = None,
) -> PatientResult:
    """Predict once for a patient who has several slides.

    TTIS selects within each slide. Each view is then predicted from the slides' selections
    together, and the views are blended.

    Parameters
    ----------
    bags : list of Bag or path
        The patient's slides, which are joined in this order.
    model, settings, device, guidance, evidence, calibration, allow_mismatch, progress
        As for `run`.

    Returns
    -------
    PatientResult
        Its `probabilities` and `baseline` are from the joined slides, `slides` has each slide's
        own `Result`, and `evidence_by_slide()` gives each slide's part of the evidence.

    Raises
    ------
    InputError
        As `run` does, and if the slides are of different encoders or magnifications.

    Examples
    --------
    >>> first = ttis.read_bag("a.h5")
    >>> second = ttis.Bag(first.features[:20] + 1)
    >>> patient = ttis.run_patient([first, second], "model.safetensors")
    >>> len(patient.slides), patient.evidence_by_slide().shape
    (2, (2,))
    """
    if model is None:
        raise InputError("A patient's prediction needs a model.")
    slides = as_bags(bags)
    mismatches = check_joinable(slides, allow_mismatch)
    model = as_model(model, slides[0])
    results = []
    for bag in slides:
        result = run(
            bag,
            model,
            settings,
            device=device,
            guidance=guidance,
            evidence=evidence,
            calibration=calibration,
            allow_mismatch=allow_mismatch,
            progress=progress,
        )
        results.append(replace(result, notes=(*result.notes, *mismatches)))
    engine = PatientEngine(slides, model, device=device)
    patient = engine.predict(results, evidence=evidence, progress=progress)
    if evidence:
        patient = engine.with_baseline_attributed(patient, progress)
    return patient.named("")


def what_if(
    bag: Bag | PathLike,
    model: Any,
    result: Result | PathLike,
    *,
    exclude: Any = None,
    keep: Any = None,
    device: str | torch.device = "auto",
    evidence: bool = True,
    progress: Progress | None = None,
) -> Result:
    """Take patches out of a result, holding its clusters and selections.

    Only the patches change, so the difference is theirs alone. `run(keep=...)` would cluster and
    sample again, which moves the prediction as another seed does.

    Parameters
    ----------
    bag, model
        Those that made `result`.
    result : Result
        From `run`, or from an earlier `what_if`, whose exclusions stay.
    exclude, keep : array of row numbers or (N,) booleans
        The rows to take out, or the only rows to leave in. Give one of the two.
    device, evidence, progress
        As for `run`.

    Returns
    -------
    Result
        Its `original` and `original_baseline` are the blend and all patches before. A view that is
        left with no patch drops out, and a note says so.

    Raises
    ------
    InputError
        If the bag or the model is not the result's, or no view is left with a patch.

    Examples
    --------
    >>> bag, model = ttis.read_bag("a.h5"), ttis.load_model("model.safetensors")
    >>> result = ttis.run(bag, model)
    >>> after = ttis.what_if(bag, model, result, exclude=[result.evidence().argmax()])
    >>> result.patches - after.patches
    1
    """
    if (exclude is None) == (keep is None):
        raise InputError("Give either 'exclude' or 'keep'.")
    result = as_result(result)
    bag, model = _bag_of(result, bag), as_model(model)
    engine = _engine_of(result, bag, model, device)
    if keep is None:
        keep = ~as_mask(exclude, len(bag), "exclude")
    after = predict_without(engine, result, as_mask(keep, len(bag), "keep"), progress)
    return complete(engine, after, Wanted(evidence), progress)


def deletion_curve(
    bag: Bag | PathLike,
    model: Any,
    scores: Any,
    *,
    result: Result | PathLike | None = None,
    for_class: str | int | None = None,
    keep: Any = None,
    seed: int = 0,
    device: str | torch.device = "auto",
    allow_mismatch: bool = False,
    progress: Progress | None = None,
) -> DeletionCurve:
    """Test a map: remove patches from its highest score down, and predict from the rest.

    If the map is faithful to the model, the prediction falls sooner than in a random order.

    Parameters
    ----------
    bag : Bag or path
    model : torch module
    scores : (N,) array, or the path of a table with one score
        Such as `result.evidence()`. Ties go to the lowest row, and NaN comes last.
    result : Result, optional
        Test the map against this result's blend, by removing patches that its views kept. By
        default it is tested against the prediction from all patches.
    for_class : str or int, optional
        The class whose fall is measured. By default, the predicted one.
    seed : int
        Of the random orders.
    keep, device, allow_mismatch, progress
        As for `run`.

    Returns
    -------
    DeletionCurve
        The `probabilities` at each of the `fractions` removed, beside those in the order of
        `attention` and in `random` orders, and the mean `fall` of the log-odds in each.

    Examples
    --------
    >>> bag, model = ttis.read_bag("a.h5"), ttis.load_model("model.safetensors")
    >>> result = ttis.run(bag, model)
    >>> curve = ttis.deletion_curve(bag, model, result.evidence(), result=result)
    >>> curve.fall["scores"] > curve.fall["random"]
    True
    """
    if model is None:
        raise InputError("A deletion curve needs a model.")
    result = None if result is None else as_result(result)
    bag = as_bag(bag) if result is None else _bag_of(result, bag)
    model = as_model(model, bag)
    if is_path(scores):
        from napari_ttis.case.scores import scores_for

        if len(columns := scores_for(bag, scores)) > 1:
            raise InputError(
                f"{scores} has several scores: {', '.join(columns)}. Give one as an array."
            )
        (scores,) = columns.values()
    values = as_numbers(scores, "scores").astype(float)
    if values.shape != (len(bag),):
        raise InputError(
            f"The scores have shape {values.shape}, but {bag.name} has {len(bag):,} patches. "
            "Give one score for each."
        )
    if result is None:
        engine = Engine(bag, model, device=device, keep=keep, allow_mismatch=allow_mismatch)
    elif keep is not None:
        raise InputError("Give either 'result' or 'keep'. A result has its own rows.")
    else:
        engine = _engine_of(result, bag, model, device)
        check_model(engine, result, progress)
    return removal.deletion_curve(
        engine,
        values,
        like=result,
        of_blend=result is not None,
        for_class=for_class,
        seed=Settings(seed=seed).seed,
        progress=progress,
    )


def _bag_of(result: Result, given: Bag | PathLike) -> Bag:
    """Give the bag that made a result, with a file's patches placed as they were, or refuse."""
    bag = as_bag(given)
    if bag.fingerprint() == result.bag_fingerprint:
        return bag
    if is_path(given):
        from napari_ttis.case.placement import placed

        return _bag_of(result, placed(bag, result.slide, result.correction))
    raise InputError(f"The result was not run on {bag.name}. Give the bag that made it.")


def _engine_of(result: Result, bag: Bag, model: Any, device: str | torch.device) -> Engine:
    """Give an engine that questions a result."""
    return Engine(
        bag,
        model,
        device=device,
        guidance=result.class_vectors,
        keep=result.sampled_from,
        allow_mismatch=result.notes,
    )
