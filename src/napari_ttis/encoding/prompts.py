"""Text prompts: from "Class: description" lines to class vectors."""

import hashlib
import json
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import platformdirs

from napari_ttis.core.errors import InputError
from napari_ttis.core.progress import Progress
from napari_ttis.core.records.class_vectors import ClassVectors
from napari_ttis.encoding.choice import no_text_side
from napari_ttis.encoding.embedding import Embedder
from napari_ttis.encoding.tasks import TASKS
from napari_ttis.io.class_vectors import load_class_vectors, save_class_vectors

Prompts = dict[str, list[str]]
"""Each class's descriptions."""

_MOST_CLASSES, _MOST_DESCRIPTIONS, _MOST_BYTES = 100, 200, 1_000_000
# Under a heading, a colon within a bulleted line, or in a ratio such as N:C or 1:2, names no class.
_COLON_IN_DESCRIPTION = re.compile(r"[-*•][^:]*:.|[^:]*(\b[A-Z]:[A-Z]\b|\d:\d)")
_EXAMPLE = "“LUAD: lung adenocarcinoma”"


def prompts_in(task_or_file: str) -> Prompts:
    if (task := TASKS.get(task_or_file.strip().lower())) is not None:
        return parse_prompts(task)
    file = Path(task_or_file).expanduser()
    if not file.is_file():
        raise InputError(f"{file} is neither a file nor one of the tasks: {', '.join(TASKS)}.")
    if file.stat().st_size > _MOST_BYTES:
        raise InputError(f"{file} is too large to hold prompts: lines such as {_EXAMPLE}.")
    try:
        return parse_prompts(file.read_text(encoding="utf-8-sig"))
    except (OSError, UnicodeError) as error:
        raise InputError(f"{file} cannot be read as text ({error}). Save it as UTF-8.") from error
    except InputError as error:
        raise InputError(f"{file}: {error}") from error


def parse_prompts(text: str) -> Prompts:
    """Parse "Class: description" lines. A bare "Class:" heads the plain lines below it."""
    prompts: Prompts = {}
    spellings: dict[str, str] = {}
    heading = None
    for number, line in enumerate(text.splitlines(), start=1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        name, colon, description = (part.strip() for part in line.partition(":"))
        if heading is not None and (not colon or _COLON_IN_DESCRIPTION.match(line)):
            name, description = heading, line.lstrip("-*• ")
        elif not (colon and name):
            raise InputError(
                f"Line {number}, “{line[:60]}”, names no class. Write it as {_EXAMPLE}."
            )
        else:
            name = spellings.setdefault(name.casefold(), name)
            heading = None if description else name
        own = prompts.setdefault(name, [])
        if description and description not in own:
            own.append(description)
    if not prompts:
        raise InputError(f"There are no prompts. Write one a line, such as {_EXAMPLE}.")
    if empty := [name for name, own in prompts.items() if not own]:
        raise InputError(f"The class “{empty[0]}” has no description. Write one after its colon.")
    if len(prompts) > _MOST_CLASSES or max(map(len, prompts.values())) > _MOST_DESCRIPTIONS:
        raise InputError(
            f"There are too many prompts. The limits are {_MOST_CLASSES} classes, and "
            f"{_MOST_DESCRIPTIONS} descriptions a class."
        )
    return prompts


def as_text(vectors: ClassVectors) -> str:
    """What `parse_prompts` reads as the prompts of these vectors."""
    classes = zip(vectors.names, vectors.prompts, strict=False)
    return "".join(f"{name}: {line}\n" for name, own in classes for line in own.splitlines())


def text_vectors(
    prompts: Prompts, embedder: Embedder, progress: Progress = lambda *_: None
) -> ClassVectors:
    """The mean direction of each class's descriptions. Prompts seen before need no encoder."""
    choice = embedder.choice
    if choice.preset and not choice.preset.has_text:
        raise no_text_side(choice)
    key = hashlib.sha256(json.dumps([embedder.identity, prompts]).encode()).hexdigest()[:32]
    cached = platformdirs.user_cache_path("napari-ttis") / "prompts" / f"{key}.vectors"
    with suppress(InputError):
        return load_class_vectors(cached)

    encoder, means = embedder.loaded(progress), []
    for index, descriptions in enumerate(prompts.values()):
        progress("Encoding the prompts", index / len(prompts))
        each = encoder.embed_texts(descriptions)
        mean = (each / np.linalg.norm(each, axis=1, keepdims=True)).mean(axis=0)
        means.append(mean / np.linalg.norm(mean))
    vectors = ClassVectors(
        vectors=np.stack(means),
        names=tuple(prompts),
        source=f"text prompts ({', '.join(prompts)}), encoded by {choice.title}",
        encoder=choice.model,
        prompts=tuple("\n".join(own) for own in prompts.values()),
    )
    if (projection := encoder.network.projection) is not None:
        # Every result carries it, and half precision moves a cosine only in its fifth digit.
        vectors = replace(vectors, projection=projection.half().cpu().numpy())
    with suppress(InputError, OSError):  # a full or read-only cache loses nothing but time
        cached.parent.mkdir(parents=True, exist_ok=True)
        save_class_vectors(vectors, cached)
    return vectors
