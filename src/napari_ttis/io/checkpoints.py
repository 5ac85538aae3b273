"""Load a trained MIL model from the file that its training run wrote, and save one of ours."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from napari_ttis.core.errors import InputError, QuestionError
from napari_ttis.core.model.number_heads import check_no_class_names, number_head, output_index
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.records.provenance import (
    HAZARDS,
    HEAD,
    SIGMOID,
    OptionValue,
    Source,
    are_unnamed,
    options_text,
)
from napari_ttis.io.checkpoint_format import CENTRES_KEY, Description
from napari_ttis.io.domains import load_domain
from napari_ttis.io.files import PathLike, as_path, existing_file, source_of, written_atomically
from napari_ttis.io.ids import folded
from napari_ttis.io.layouts import ARCHITECTURES, recognise
from napari_ttis.io.layouts.attention_pooling import MHIM_RECIPES
from napari_ttis.io.layouts.spec import ADVICE, LayoutError, ModelSpec, some_of
from napari_ttis.io.model_questions import ask_about, options_in_doubt
from napari_ttis.io.remembered import recall, remember
from napari_ttis.io.training_heads import check_head, check_task, head_told
from napari_ttis.io.training_settings import CLASSIFICATION, MULTI_LABEL, SURVIVAL, TrainingSettings
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.io.training_tensors import has_weight_for_each_label, is_for_training
from napari_ttis.io.weight_files import read_weights
from napari_ttis.models.base import MilModel, check_option, option_text
from napari_ttis.models.clam import MultiBranchCLAM, SingleBranchCLAM
from napari_ttis.models.dsmil import DSMIL
from napari_ttis.models.heads import chosen_head, label_classes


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
    if model.info.task.has_classes:
        _checked_names(_as_names(model.output_names), model)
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
        if remembers and (answers := {n: model.info.options[n] for n in in_doubt & {*stated}}):
            # Class names that the dock has kept would now be refused.
            stale: dict[str, list[str]] = {} if model.output_names else {"class_names": []}
            remember("models", source, options=_recalled_options(source) | answers, **stale)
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
    model = _with_weights(saved.spec(tensors), tensors, stated)
    head = stated.get(HEAD, saved.options.get(HEAD))
    _apply_head(model, head, class_names, saved.class_names or model.class_names)
    if own_head := number_head(saved.options.get(HEAD)):
        check_head(model.info, own_head, "its description says so")
        # Other options give other numbers, among which the reference places nothing.
        reference = saved.reference if model.info.options == saved.options else ()
        model.explain_number(own_head, reference=reference, target=saved.target)
    elif saved.training_slides is not None:
        check_task(model.info, CLASSIFICATION, "its description says so")
    model.training_domain, model.training_slides = domain, saved.training_slides
    assumed = {n: v for n, v in model.info.options.items() if n in {*saved.assumed} - {*stated}}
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
    _apply_thresholds(model, saved.thresholds)
    return model


def _foreign_model(
    tensors: dict[str, Tensor],
    settings: TrainingSettings,
    source: Source,
    class_names: Iterable[str] | None,
    stated: Mapping[str, OptionValue],
) -> tuple[MilModel, set[str]]:
    """Build other software's model. Also name the options that only the user could settle."""
    task, spec = settings.task(), recognise(tensors, settings)
    if has_weight_for_each_label(tensors, spec.arguments["n_classes"]) and not spec.is_multi_label:
        doubt = "Its loss has a pos_weight for each output, as a loss for several labels does."
        spec = replace(spec, doubt_about_head=doubt)
        if task is not None and task.kind == CLASSIFICATION:
            task = None  # such settings do not tell classes from labels
    # MHIM-MIL saves a teacher beside every model, and gives CLAM its own activation too.
    if settings.has("teacher") and issubclass(spec.model_class, SingleBranchCLAM | MultiBranchCLAM):
        spec = replace(spec, recipes=MHIM_RECIPES if "act" in spec.options else ())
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
    model, outputs = _with_weights(spec, tensors, options), spec.arguments["n_classes"]
    is_multi_label = spec.is_multi_label or (task is not None and task.kind == MULTI_LABEL)
    head = options.get(HEAD)
    if head is None and is_multi_label and outputs > 1 and HEAD not in in_doubt:
        head = f"{SIGMOID}:0"
        model.info = replace(model.info, assumed=(HEAD,), notes=(NoteKind.FIRST_LABEL(head=head),))
    if HEAD in in_doubt and head is None:
        class_names = None  # whether any fit depends on the answer
    _apply_head(model, head, class_names, settings.class_names(outputs) or model.class_names)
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
        _apply_thresholds(model, settings.thresholds(outputs))
    return model, in_doubt


def _with_weights(
    spec: ModelSpec, tensors: dict[str, Tensor], options: Mapping[str, OptionValue]
) -> MilModel:
    model = _without_weights(spec, _converted_options(options, spec))
    model.load_state_dict(_matching_tensors(model, spec, tensors), assign=True)
    choices = model.info.option_choices
    model.info = replace(
        model.info,
        options={name: model.arguments[name] for name in spec.options},
        option_choices={name: choices[name] for name in spec.options if name in choices},
    )
    return model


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
                recorded |= _converted_options({name: value}, spec)
    return recorded


def _apply_thresholds(model: MilModel, thresholds: tuple[float, ...]) -> None:
    """Keep every output's threshold, and use that of the one output which is explained."""
    model.thresholds, own = thresholds, thresholds[model.outputs]
    if len(own) == 1 and model.info.task.has_classes:
        notes = (*model.info.notes, NoteKind.THRESHOLD(threshold=own[0]))
        model.info = replace(model.info, threshold=own[0], notes=notes)


def _apply_head(
    model: MilModel, typed: OptionValue | None, given: Iterable[str] | None, own: Iterable[str]
) -> None:
    """Name the classes, narrow a multi-label model to one label, or make it give a number."""
    if number_head(typed):
        model.explain_number(chosen_head(str(typed), (), model.arguments["n_classes"]))
        check_no_class_names(model.info.task, () if given is None else _as_names(given))
        return
    own = _as_names(own)
    names = own if given is None else _as_names(given)
    _check_order(names, own)
    is_one_label = _is_one_label(names)
    labels = own if is_one_label else names
    head = None if typed is None else chosen_head(str(typed), labels, model.arguments["n_classes"])
    if head is not None:
        model.info = replace(model.info, options=model.info.options | {HEAD: head})
    if head is None or (index := output_index(head)) is None:
        model.info = replace(model.info, class_names=_checked_names(names, model))
        return
    if is_one_label and names[-1] not in own:
        labels = (*own[:index], names[-1], *own[index + 1 :])
    model.explain_label(_checked_names(labels, model), index)


def _check_order(given: tuple[str, ...], own: tuple[str, ...]) -> None:
    """Let the user rename the checkpoint's classes, but not give one's name to another."""
    places = {folded(name): index for index, name in enumerate(own)}
    is_moved = any(places.get(folded(name), index) != index for index, name in enumerate(given))
    if is_moved and len(given) == len(own) and not are_unnamed(own) and not _is_one_label(given):
        raise InputError(
            f"It names its classes {', '.join(own)}, in that order, so {', '.join(given)} would "
            "give one class another's probability. Leave the names out, or keep that order."
        )


def _is_one_label(names: tuple[str, ...]) -> bool:
    """Tell the two classes that a result of one label hands back in place of all the labels."""
    return bool(names) and names == label_classes(names[-1])


def _without_weights(spec: ModelSpec, options: Mapping[str, OptionValue]) -> MilModel:
    try:
        # The meta device allocates nothing, and draws no random numbers.
        with torch.device("meta"):
            return spec.model_class(**{**spec.arguments, **options})
    except InputError:
        raise
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Its sizes describe no {spec.model_class.architecture} ({error}). {ADVICE}"
        ) from error


def _converted_options(
    stated: Mapping[str, OptionValue], spec: ModelSpec
) -> dict[str, OptionValue]:
    """Check the options, and give each value its option's type."""
    default = _without_weights(spec, {})
    converted: dict[str, OptionValue] = {}
    for name, value in stated.items():
        text = option_text(value)
        if name in spec.options:
            if choices := default.info.option_choices.get(name, ()):
                converted[name] = {option_text(one): one for one in choices}.get(text, text)
            else:
                converted[name] = int(text) if text.isdecimal() else text
            check_option(name, converted[name], choices)
        elif name == HEAD:
            continue  # it may name a label, so it waits for the names
        # Repeating what the weights already show, such as WiKG's pool=attn, does no harm.
        elif name not in default.arguments or text != option_text(default.arguments[name]):
            valid = ", ".join(spec.options)
            advice = f"Its options are: {valid}." if valid else "It has no options of its own."
            raise InputError(
                f"This {default.architecture} does not take {name}={text}. {advice} "
                "Every model also takes head."
            )
    return converted


def _matching_tensors(
    model: MilModel, spec: ModelSpec, tensors: dict[str, Tensor]
) -> dict[str, Tensor]:
    """The file's tensors under the model's keys. They must match one for one."""
    expected = model.state_dict()
    our_keys = {spec.key_in_file(key): key for key in expected}
    faults = []
    if missing := [key for key in our_keys if key not in tensors]:
        faults.append(f"lacks {some_of(missing)}")
    others = [key for key in tensors if key not in our_keys and not spec.ignores(key)]
    if surplus := [key for key in others if not is_for_training(key, tensors[key])]:
        faults.append(f"has tensors that this model does not: {some_of(surplus)}")
    if faults:
        raise LayoutError(
            f"It looks like {model.architecture}, but {', and '.join(faults)}. {ADVICE}"
        )
    if misshapen := [
        f"{key} has shape {tuple(tensors[key].shape)} in place of {tuple(expected[ours].shape)}"
        for key, ours in our_keys.items()
        if tensors[key].shape != expected[ours].shape
    ]:
        raise LayoutError(f"Its tensors do not fit together: {some_of(misshapen)}. {ADVICE}")
    return {ours: _as_weight(key, tensors[key]) for key, ours in our_keys.items()}


def _as_weight(key: str, tensor: Tensor) -> Tensor:
    if not tensor.is_floating_point():
        raise InputError(
            f"The tensor {key} holds {tensor.dtype}, where real numbers were expected. "
            "Choose a checkpoint that is not quantised."
        )
    # A copy, since safetensors maps the file, which may be replaced while the model is in use.
    weight = tensor.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    if not weight.isfinite().all():
        raise InputError(
            f"The tensor {key} holds NaN or infinite values, as when training diverges. "
            "Choose an earlier checkpoint."
        )
    return weight


def _as_names(class_names: Iterable[str]) -> tuple[str, ...]:
    given = [class_names] if isinstance(class_names, str) else class_names
    return tuple(str(name).strip() for name in given)


def _checked_names(names: tuple[str, ...], model: MilModel) -> tuple[str, ...]:
    count = max(2, model.arguments["n_classes"])
    if len(names) != count or len(set(names)) != count or not all(names):
        raise InputError(
            f"The model has {count} classes, but the class names are {list(names)}. "
            f"Give {count} different names, none blank, in the order of the training labels."
        )
    return names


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
