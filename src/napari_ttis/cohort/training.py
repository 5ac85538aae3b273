"""Training a MIL model on slide labels, one bag at a time, with early stopping."""

import copy
import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import islice
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_ttis.cohort.features import Features
from napari_ttis.cohort.kept_bags import DeviceBags
from napari_ttis.cohort.learning_check import Answers, part_not_learnt
from napari_ttis.cohort.objectives import Objective, Sample, objective_for, samples_of
from napari_ttis.cohort.recipes import TrainingRecipe
from napari_ttis.cohort.splitting import can_validate
from napari_ttis.cohort.targets import LabelledSlide, Target
from napari_ttis.core.devices import CPU, choose_device, is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.protocol import PatchwiseModel
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.core.words import decimal
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.base import MilModel

_INSTANCES = 8
_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5
_LEAST_FALL = 0.01
"""A training loss creeps towards 0 for ever, so a smaller fall than this does not count."""

_SCORES: dict[str, Callable[[float], str]] = {
    "accuracy": lambda share: f"{share * 100:.1f} %",
    "concordance": lambda share: "unknown" if math.isnan(share) else f"{share:.3f}",
    "error": decimal,
}


class Epoch(NamedTuple):
    number: int
    training_loss: float
    validation_loss: float | None = None
    validation_score: float | None = None
    score_name: str = "accuracy"

    @property
    def cells(self) -> dict[str, float | None]:
        """Give its row in a table of the training's history."""
        headings = ("number", "training_loss", "validation_loss", f"validation_{self.score_name}")
        return dict(zip(headings, self[:4], strict=True))

    def describe(self) -> str:
        if self.validation_loss is None or self.validation_score is None:
            return f"Epoch {self.number}: training loss {self.training_loss:.3f}."
        return (
            f"Epoch {self.number}: training loss {self.training_loss:.3f}, validation loss "
            f"{self.validation_loss:.3f} and {self.score_name} "
            f"{_SCORES[self.score_name](self.validation_score)}."
        )


class Trained(NamedTuple):
    model: MilModel
    """It has the weights of the best epoch."""
    history: list[Epoch]
    chosen_on: Literal["training", "validation"]
    """The loss of these slides chooses the epoch, and ends the training."""

    @property
    def losses(self) -> list[float]:
        """Give the loss that chooses, for each epoch."""
        return [getattr(epoch, f"{self.chosen_on}_loss") for epoch in self.history]

    @property
    def best(self) -> Epoch:
        return self.history[np.argmin(self.losses)]

    def has_stalled(self, patience: int) -> bool:
        """Tell whether this many of the latest epochs have not lowered the loss."""
        earlier, latest = self.losses[:-patience], self.losses[-patience:]
        least_fall = _LEAST_FALL if self.chosen_on == "training" else 0
        return bool(earlier) and min(latest) >= min(earlier) - least_fall

    def describe(self) -> str:
        return (
            f"kept epoch {self.best.number} of {len(self.history)}, "
            f"{self.chosen_on} loss {min(self.losses):.3f}"
        )


def train(
    recipe: TrainingRecipe,
    training: Sequence[LabelledSlide],
    validation: Sequence[LabelledSlide],
    target: Target,
    *,
    seed: int = 0,
    device: str = "auto",
    allow_mismatch: bool = False,
    patch_microns: float | None = None,
    bags: DeviceBags | None = None,
    on_start: Callable[[int], object] = lambda size: None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Trained:
    """Train a model. The same slides, seed and machine give the same weights.

    `validation` chooses the epoch only if it has enough patients, and may be empty. A model
    that has not learnt says so in its notes.
    `on_start` is told how many bytes the weights take, so that it can check for room.
    `patch_microns` is the patches' side, where the slides tell it and the embeddings do not.
    `bags` lets several trainings read and move their slides once; its owner releases it.
    """
    place, description = choose_device(device)
    seen = [*training, *validation]
    samples, held_out = samples_of(training, target), samples_of(validation, target)
    objective = objective_for(target, samples, place)
    if not target.task.has_classes:
        recipe = replace(recipe, instance_weight=0)
    with ExitStack() as at_the_end:
        if bags is None:
            bags = DeviceBags()
            at_the_end.callback(bags.release)
        features = Features(seen, read=bags.host.read, allow_mismatch=allow_mismatch)
        sizes = (sum(features.patches[c.slide_id] for c in own) for own in samples + held_out)
        bags.leave_room(max(sizes), place)

        def from_the_seed() -> Trained:
            with _seeded(seed, place):
                model = _new_model(recipe, features, objective.outputs, patch_microns)
                on_start(sum(weight.nbytes for weight in model.state_dict().values()))
                learner = _Learner(model, recipe, objective, bags, place)
                trained = learner.fit(samples, held_out, seed, on_epoch)
                unseen = learner.answer(held_out) if can_validate(validation) else None
                fitted = learner.answer(samples)
                if part := part_not_learnt(fitted, unseen):
                    model.info = replace(model.info, notes=(NoteKind.NOT_LEARNT(part=part),))
                objective.finish(model, fitted)
                return trained

        trained = _within_memory(from_the_seed, bags, recipe, description)
    model = trained.model.to(CPU).eval()
    model.info = replace(model.info, joins_slides=target.is_of_patients)
    model.training_domain = bags.host.domain_of(seen)
    patients = {case.slide_id: case.patient for case in seen}
    model.training_slides = HashedSlides.of_slides(patients, features.checksums)
    return trained


def _new_model(
    recipe: TrainingRecipe,
    features: Features,
    outputs: int,
    patch_microns: float | None,
) -> MilModel:
    architecture: Callable[..., MilModel] = ARCHITECTURES[recipe.architecture]
    model = architecture(features.width, outputs, **recipe.model_arguments)
    model.info = replace(
        model.info,
        encoder=features.encoder,
        patch_microns=patch_microns or features.patch_microns,
    )
    return model


def _within_memory(
    attempt: Callable[[], Trained], bags: DeviceBags, recipe: TrainingRecipe, device_name: str
) -> Trained:
    """Train, and if the device runs out of memory, train again with fewer bags on it.

    A step that fails has drawn random numbers and may have changed some of the weights. So only
    starting from the seed is sure to give the same model.
    """
    fault = f"{device_name} ran out of memory while training {recipe.architecture}."
    while True:
        try:
            return attempt()
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if not bags.can_give_way:
                raise InputError(f"{fault} Lower --width, or choose another --device.") from error
        # Outside the handler, so that the traceback no longer holds the device's tensors.
        bags.give_way()
        logging.getLogger(__name__).warning("%s Starting again, with fewer slides on it.", fault)


def instance_loss(hidden: Tensor, attention: Tensor, classifier: nn.Module) -> Tensor:
    """CLAM's: the slide's class must tell its most attended patches from its least attended."""
    count = min(_INSTANCES, len(hidden) // 2)
    if not count:
        return hidden.new_zeros(())
    order = attention[:, 0].argsort(stable=True)
    targets = torch.arange(2, device=hidden.device).repeat_interleave(count)
    return cross_entropy(classifier(hidden[torch.cat([order[:count], order[-count:]])]), targets)


class _Learner:
    def __init__(
        self,
        model: MilModel,
        recipe: TrainingRecipe,
        objective: Objective,
        bags: DeviceBags,
        device: torch.device,
    ) -> None:
        self._model, self._recipe, self._bags, self._device = model, recipe, bags, device
        self._objective = objective
        self._instance_classifiers = nn.ModuleList(
            nn.Linear(recipe.width, 2) for _ in model.class_names if recipe.instance_weight
        )
        self._weights = [
            *nn.ModuleList([model, self._instance_classifiers]).to(device).parameters()
        ]
        self._slow_weights = [weight.detach().clone() for weight in self._weights]
        self._steps = 0
        rate, decay = recipe.learning_rate, recipe.weight_decay
        self._optimiser = (
            torch.optim.RAdam(
                self._weights, rate, weight_decay=decay, decoupled_weight_decay=True, foreach=True
            )
            if recipe.rectified
            else torch.optim.Adam(self._weights, rate, weight_decay=decay, fused=True)
        )
        self._schedule = torch.optim.lr_scheduler.CosineAnnealingLR(self._optimiser, recipe.epochs)

    def fit(
        self,
        training: Sequence[Sample],
        validation: Sequence[Sample],
        seed: int,
        on_epoch: Callable[[Epoch], None],
    ) -> Trained:
        """Train until the loss stops falling, and go back to the best epoch."""
        model, recipe, shuffler = self._model, self._recipe, np.random.default_rng(seed)
        is_validated = can_validate(_labelled(validation))
        trained = Trained(model, [], "validation" if is_validated else "training")
        weights = {}
        for number in range(1, recipe.epochs + 1):
            loss = self.learn([training[i] for i in shuffler.permutation(len(training))])
            held_out, score = self.validate(validation) if validation else (None, None)
            epoch = Epoch(number, loss, held_out, score, self._objective.score_name)
            if not math.isfinite(loss + (held_out or 0)):
                raise InputError(
                    f"{recipe.architecture} diverged in epoch {number}: its loss is not finite. "
                    "Lower --learning-rate, and check the scale of the embeddings."
                )
            trained.history.append(epoch)
            on_epoch(epoch)
            if trained.best is epoch:
                weights = copy.deepcopy(model.state_dict())
            if trained.has_stalled(recipe.patience) and number >= recipe.least_epochs:
                break
        model.load_state_dict(weights)
        return trained

    def learn(self, samples: Sequence[Sample]) -> float:
        """Train for one epoch, and give the mean loss."""
        self._model.train()
        total, per_step = torch.zeros((), device=self._device), self._recipe.slides_per_step
        with closing(self._bags_of(samples)) as bags:
            for done, case in enumerate(_labelled(samples), start=1):
                loss = self._loss(next(bags), case)
                (loss / per_step).backward()
                total += loss.detach()
                if done % per_step == 0 or done == len(samples):
                    self._step()
        if self._recipe.cosine:
            self._schedule.step()
        return total.item() / len(samples)

    def validate(self, samples: Sequence[Sample]) -> tuple[float, float]:
        """Give the mean loss, and the score."""
        return self._objective.validate(self._logits(samples), _labelled(samples))

    def answer(self, samples: Sequence[Sample]) -> Answers:
        """Predict these bags with the weights as they are."""
        return self._objective.answers(self._logits(samples), _labelled(samples))

    def _logits(self, samples: Sequence[Sample]) -> Tensor:
        self._model.eval()
        with torch.no_grad(), closing(self._bags_of(samples)) as bags:
            return torch.stack(list(map(self._model, bags))).cpu()

    def _bags_of(self, samples: Sequence[Sample]) -> Generator[Tensor]:
        files = [case.file for sample in samples for case in sample]
        with closing(self._bags.in_order(files, self._device)) as slides:
            for sample in samples:
                if len(sample) == 1:
                    yield next(slides)
                else:
                    yield torch.cat([*islice(slides, len(sample))])

    def _loss(self, bag: Tensor, case: LabelledSlide) -> Tensor:
        model, share = self._model, self._recipe.instance_weight
        if not isinstance(model, PatchwiseModel):
            return self._objective.loss(model(bag), case)
        hidden, attention = model.encode(bag)
        loss = self._objective.loss(model.classify(model.aggregate(hidden, attention)), case)
        if not share:
            return loss
        classifier = self._instance_classifiers[case.label]
        return (1 - share) * loss + share * instance_loss(hidden, attention, classifier)

    def _step(self) -> None:
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._steps += 1
        if self._recipe.lookahead and self._steps % _LOOKAHEAD_STEPS == 0:
            with torch.no_grad():
                for slow, fast in zip(self._slow_weights, self._weights, strict=True):
                    fast.copy_(slow.lerp_(fast, _LOOKAHEAD_SHARE))


def _labelled(samples: Sequence[Sample]) -> list[LabelledSlide]:
    """Give a slide of each bag, which has the bag's label."""
    return [sample[0] for sample in samples]


@contextmanager
def _seeded(seed: int, device: torch.device) -> Iterator[None]:
    with (
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
        torch.enable_grad(),
    ):
        torch.manual_seed(seed)
        # Weight decay shrinks unused weights into denormal numbers, on which a CPU crawls.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
