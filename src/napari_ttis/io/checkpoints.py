"""Load a trained MIL model from the file that its training run wrote, and save one of ours."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.model.number_heads import number_head
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import (
    HAZARDS,
    HEAD,
    SIGMOID,
    OptionValue,
    Source,
    options_text,
)
from napari_ttis.io.checkpoint_format import CENTRES_KEY, Description
from napari_ttis.io.domains import load_domain
from napari_ttis.io.files import PathLike, as_path, existing_file, source_of, written_atomically
from napari_ttis.io.layouts import ARCHITECTURES, recognise
from napari_ttis.io.layouts.attention_pooling import MHIM_RECIPES
from napari_ttis.io.layouts.spec import LayoutError, ModelSpec
from napari_ttis.io.model_building import build_model, convert_options
from napari_ttis.io.model_outputs import apply_head, apply_thresholds, check_class_names
from napari_ttis.io.model_questions import ask_about, options_in_doubt
from napari_ttis.io.remembered import recall, remember
from napari_ttis.io.training_heads import check_head, check_task, head_told
from napari_ttis.io.training_settings import (
    CLASSIFICATION,
    MULTI_LABEL,
    SURVIVAL,
    TrainedTask,
    TrainingSettings,
)
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.io.training_tensors import has_weight_for_each_label
from napari_ttis.io.weight_files import read_weights
from napari_ttis.models.base import MilModel, option_text
from napari_ttis.models.clam import MultiBranchCLAM, SingleBranchCLAM
from napari_ttis.models.dsmil import DSMIL


def load_model(
    path: PathLike,
    *,
    class_names: Iterable[str] | None = None,
    options: Mapping[str, OptionValue] | None = None,
) -> MilModel:
    """Load a checkpoint. Its architecture and sizes come from the weights, and no code in it runs.

    Parameters
    ----------
    path : str or Path
        A torch or safetensors file of a model that docs/models.md lists.
    class_names : iterable of str, optional
        The classes in the order of the logits; two for a single logit, the positive one last.
        For a multi-label model, its labels. By default those in the file, or else "Class 0",
        "Class 1", … A survival or regression model takes none.
    options : mapping, optional
        Settings of the training run that the weights cannot reveal, such as
        ``{"crop": "first"}``, or ``{"head": "sigmoid:2"}`` to explain output 2 of a multi-label
        model. The heads "hazards", "cox:N" and "regression:N" give a risk or a value. Values may
        be text. Those that would be asked for are remembered for this checkpoint. See
        docs/models.md.

    Returns
    -------
    MilModel
        In eval mode, on the CPU, in float32. Its `info` tells the options in use.

    Raises
    ------
    InputError
        If the file is not wholly a supported model, or the names or options do not fit it.
        Also if an option must be stated, and then the message lists the answers.

    Examples
    --------
    >>> model = ttis.load_model("model.safetensors", class_names=["CCRCC", "PRCC", "CHRCC"])
    >>> model.class_names
    ('CCRCC', 'PRCC', 'CHRCC')
    """
    return read_model(path, class_names=class_names, options=options, remembers=True)


def read_model(
    path: PathLike,
    *,
    class_names: Iterable[str] | None = None,
    options: Mapping[str, OptionValue] | None = None,
    remembers: bool,
) -> MilModel:
    """Do as `load_model`. Unless it `remembers`, the options are not taken as the user's answer."""
    if str(path).lower().rpartition(".")[2].partition(":")[0] == "py":
        raise InputError(
            f"{path} is Python code, which load_model never runs. To build a model with it, type "
            "FILE.py:FUNCTION in the Model field, or after --model."
        )
    file = existing_file(path, "a trained model")
    try:
        return _load(file, class_names, options or {}, remembers)
    except QuestionError:
        raise
    except InputError as error:
        remedy = f"\n\n{_as_own_model(file)}" if isinstance(error, LayoutError) else ""
        raise InputError(f"Cannot load the model {file}. {error}{remedy}") from error


def save_model(model: MilModel, path: PathLike) -> None:
    """Save a built-in model as one safetensors file, with all that is known of its training."""
    file = as_path(path)
    if type(model) not in ARCHITECTURES.values():
        raise InputError(
            f"Cannot write {file}: {type(model).__name__} is not a built-in architecture. "
            "Save a custom model with torch, and load it with its own code."
        )
    check_class_names(model)
    tensors = {key: tensor.cpu().contiguous() for key, tensor in model.state_dict().items()}
    if model.training_domain is not None:
        tensors[CENTRES_KEY] = torch.tensor(model.training_domain.centres, dtype=torch.float32)
    with written_atomically(file) as scratch:
        scratch.write_bytes(safetensors.torch.save(tensors, Description.of(model).to_metadata()))


def _as_own_model(file: Path) -> str:
    return f"""\
Any torch model works through its own code. Save these lines as my_model.py, with your class, and \
give my_model.py:build as the model:

import napari_ttis as ttis
from my_training_code import MyModel

def build():
    model = MyModel()  # with the sizes that it was trained with
    # For survival or regression, set model.options = {{"head": "hazards"}}, "cox" or "regression".
    return ttis.load_weights(model, {str(file.absolute())!r})"""


def _load(
    file: Path,
    class_names: Iterable[str] | None,
    stated: Mapping[str, OptionValue],
    remembers: bool,
) -> MilModel:
    tensors, metadata = read_weights(file)
    source = source_of(file, whole=True)
    if (saved := Description.from_metadata(metadata)) is None:
        settings = TrainingSettings(metadata, file)
        model, in_doubt = _foreign_model(tensors, settings, source, class_names, stated)
        if remembers and (answered := in_doubt & stated.keys()):
            _remember_options(source, model, answered)
    else:
        model = _our_model(tensors, saved, class_names, stated)
    model.info = replace(model.info, source=source)
    if beside := load_domain(model.info):
        model.training_domain = beside.domain
        model.info = replace(model.info, reference=beside.reference or model.info.reference)
    if model.training_domain is not None:
        model.info = replace(model.info, domain_digest=model.training_domain.digest)
    return model.eval()


def _our_model(
    tensors: dict[str, Tensor],
    saved: Description,
    class_names: Iterable[str] | None,
    stated: Mapping[str, OptionValue],
) -> MilModel:
    domain = saved.take_domain(tensors)
    model = build_model(saved.spec(tensors), tensors, stated)
    head = stated.get(HEAD, saved.options.get(HEAD))
    apply_head(model, head, class_names, saved.class_names or model.class_names)
    if own_head := number_head(saved.options.get(HEAD)):
        check_head(model.info, own_head, "its description says so")
        # Other options give other numbers, among which the reference places nothing.
        reference = saved.reference if model.info.options == saved.options else ()
        model.explain_number(own_head, reference=reference, target=saved.target)
    elif saved.training_slides is not None:
        check_task(model.info, CLASSIFICATION, "its description says so")
    model.training_domain, model.training_slides = domain, saved.training_slides
    guessed = set(saved.assumed) - stated.keys()
    assumed = {name: value for name, value in model.info.options.items() if name in guessed}
    noted = {name: value for name, value in assumed.items() if name not in model.fixed_upstream}
    failure = [NoteKind.NOT_LEARNT(part=saved.not_learnt_on)] if saved.not_learnt_on else []
    model.info = replace(
        model.info,
        assumed=tuple(assumed),
        notes=(*failure, *_assumption_notes(noted)),
        encoder=saved.encoder,
        patch_microns=saved.patch_microns,
        joins_slides=saved.joins_slides,
    )
    apply_thresholds(model, saved.thresholds)
    return model


def _foreign_model(
    tensors: dict[str, Tensor],
    settings: TrainingSettings,
    source: Source,
    class_names: Iterable[str] | None,
    stated: Mapping[str, OptionValue],
) -> tuple[MilModel, set[str]]:
    """Build other software's model. Also name the options that only the user could settle."""
    spec, task = _spec_and_task(tensors, settings)
    recorded = _recorded_options(spec, settings)
    if told := head_told(spec, task):
        recorded[HEAD] = told
    in_doubt = options_in_doubt(spec, task) - {*recorded}
    recalled = {n: v for n, v in _recalled_options(source).items() if n in in_doubt}
    options = recorded | recalled | dict(stated)
    # This word names no one head. Remembered answers of earlier releases hold it.
    if option_text(options.get(HEAD)) == SURVIVAL:
        del options[HEAD]
        options |= {HEAD: told} if told else {}
        in_doubt |= {HEAD}

    # A checkpoint that cannot load is refused before anything is asked about it.
    model = build_model(spec, tensors, options)
    outputs = spec.arguments["n_classes"]
    is_multi_label = spec.is_multi_label or (task is not None and task.kind == MULTI_LABEL)
    head = options.get(HEAD)
    if head is None and is_multi_label and outputs > 1 and HEAD not in in_doubt:
        head = f"{SIGMOID}:0"
        model.info = replace(model.info, assumed=(HEAD,), notes=(NoteKind.FIRST_LABEL(head=head),))
    if HEAD in in_doubt and head is None:
        class_names = None  # whether any fit depends on the answer
    apply_head(model, head, class_names, settings.class_names(outputs) or model.class_names)
    if head is not None and task is not None and task.is_certain:
        check_task(model.info, task.kind, task.evidence)
        if told:
            check_head(model.info, told, task.evidence)
    ask_about(source.path, spec, task, in_doubt - {*options})

    if told and not model.info.task.has_classes and settings.is_stamps():
        is_as_trained = recorded.items() <= model.info.options.items()
        reference = settings.median_risk() if is_as_trained else ()
        model.explain_number(str(head), reference=reference, target=settings.target())
    is_as_upstream = model.info.options.get(HEAD) == HAZARDS
    joins_slides = settings.joins_slides() or (spec.joins_slides and is_as_upstream)
    model.info = replace(model.info, joins_slides=joins_slides)
    if patients := settings.training_patients():
        model.training_slides = HashedSlides.of_patients(patients)
    if spec.model_class is DSMIL:
        apply_thresholds(model, settings.thresholds(outputs))
    return model, in_doubt


def _spec_and_task(
    tensors: dict[str, Tensor], settings: TrainingSettings
) -> tuple[ModelSpec, TrainedTask | None]:
    """Recognise the layout and the task, with the doubts that the rest of the file raises."""
    task = settings.task()
    spec = recognise(tensors, settings)
    if has_weight_for_each_label(tensors, spec.arguments["n_classes"]) and not spec.is_multi_label:
        doubt = "Its loss has a pos_weight for each output, as a loss for several labels does."
        spec = replace(spec, doubt_about_head=doubt)
        if task is not None and task.kind == CLASSIFICATION:
            task = None  # such settings do not tell classes from labels
    # MHIM-MIL saves a teacher beside every model, and gives CLAM its own activation too.
    if settings.has("teacher") and issubclass(spec.model_class, SingleBranchCLAM | MultiBranchCLAM):
        spec = replace(spec, recipes=MHIM_RECIPES if "act" in spec.options else ())
    return spec, task


def _remember_options(checkpoint: Source, model: MilModel, names: set[str]) -> None:
    answers = {name: model.info.options[name] for name in names}
    # Class names that the dock has kept would now be refused.
    stale: dict[str, list[str]] = {} if model.output_names else {"class_names": []}
    remember("models", checkpoint, options=_recalled_options(checkpoint) | answers, **stale)


def _recalled_options(checkpoint: Source) -> dict[str, OptionValue]:
    options = recall("models", checkpoint).get("options")
    return options if isinstance(options, dict) else {}


def _recorded_options(spec: ModelSpec, settings: TrainingSettings) -> dict[str, OptionValue]:
    recorded: dict[str, OptionValue] = {}
    if settings.has("stamp_version") and "crop" in spec.options:
        recorded["crop"] = "last"  # as STAMP's own copy of the attention does
    for name in spec.options:
        if (value := settings.value(name)) is not None:
            with suppress(InputError):
                recorded |= convert_options({name: value}, spec)
    return recorded


def _assumption_notes(assumed: dict[str, OptionValue]) -> Iterator[str]:
    """Word the guesses that one of our checkpoints was saved with."""
    others = {name: value for name, value in assumed.items() if name != HEAD}
    if others == {"act": "relu"}:
        yield NoteKind.RELU_ASSUMED()
    elif others:
        yield NoteKind.OPTIONS_ASSUMED(options=options_text(others))
    if assumed.get(HEAD) == SIGMOID:
        yield NoteKind.LOGIT_ASSUMED()
    elif HEAD in assumed:
        yield NoteKind.FIRST_LABEL(head=assumed[HEAD])
