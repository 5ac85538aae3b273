"""Training a MIL model on slide labels, one slide at a time, with early stopping."""

import copy
import logging
import math
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_ttis.cohort.features import Features
from napari_ttis.cohort.kept_bags import DeviceBags
from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.cohort.learning_check import Answers, part_not_learnt
from napari_ttis.cohort.recipes import TrainingRecipe
from napari_ttis.cohort.splitting import can_validate
from napari_ttis.core.devices import CPU, choose_device, is_out_of_memory
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.protocol import PatchwiseModel
from napari_ttis.core.records.notes import NoteKind
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.base import MilModel

_INSTANCES = 8
_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5
_LEAST_FALL = 0.01
"""A training loss creeps towards 0 for ever, so a smaller fall than this does not count."""


class Epoch(NamedTuple):
    number: int
    training_loss: float
    validation_loss: float | None = None
    validation_accuracy: float | None = None

    def describe(self) -> str:
        if self.validation_loss is None or self.validation_accuracy is None:
            return f"Epoch {self.number}: training loss {self.training_loss:.3f}."
        return (
            f"Epoch {self.number}: training loss {self.training_loss:.3f}, validation loss "
            f"{self.validation_loss:.3f} and accuracy {self.validation_accuracy * 100:.1f} %."
        )


class Trained(NamedTuple):
    model: MilModel
    """With the weights of the best epoch."""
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
    class_names: tuple[str, ...],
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
    with ExitStack() as at_the_end:
        if bags is None:
            bags = DeviceBags()
            at_the_end.callback(bags.release)
        features = Features(seen, read=bags.host.read, allow_mismatch=allow_mismatch)
        bags.leave_room(features.most_patches, place)

        def from_the_seed() -> Trained:
            with _seeded(seed, place):
                model = _new_model(recipe, features, class_names, patch_microns)
                on_start(sum(weight.nbytes for weight in model.state_dict().values()))
                learner = _Learner(model, recipe, bags, place)
                trained = learner.fit(training, validation, seed, on_epoch)
                held_out = learner.answer(validation) if can_validate(validation) else None
                if part := part_not_learnt(learner.answer(training), held_out):
                    model.info = replace(model.info, notes=(NoteKind.NOT_LEARNT(part=part),))
                return trained

        trained = _within_memory(from_the_seed, bags, recipe, description)
    model = trained.model.to(CPU).eval()
    model.training_domain = bags.host.domain_of(seen)
    patients = {case.slide_id: case.patient for case in seen}
    model.training_slides = HashedSlides.of_slides(patients, features.checksums)
    return trained


def _new_model(
    recipe: TrainingRecipe,
    features: Features,
    class_names: tuple[str, ...],
    patch_microns: float | None,
) -> MilModel:
    architecture: Callable[..., MilModel] = ARCHITECTURES[recipe.architecture]
    model = architecture(features.width, len(class_names), **recipe.model_arguments)
    model.info = replace(
        model.info,
        class_names=class_names,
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
        self, model: MilModel, recipe: TrainingRecipe, bags: DeviceBags, device: torch.device
    ) -> None:
        self._model, self._recipe, self._bags, self._device = model, recipe, bags, device
        # Copying a label to a GPU would wait for all the steps before it.
        self._labels = torch.arange(len(model.class_names), device=device)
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
        training: Sequence[LabelledSlide],
        validation: Sequence[LabelledSlide],
        seed: int,
        on_epoch: Callable[[Epoch], None],
    ) -> Trained:
        """Train until the loss stops falling, and go back to the best epoch."""
        model, recipe, shuffler = self._model, self._recipe, np.random.default_rng(seed)
        trained = Trained(model, [], "validation" if can_validate(validation) else "training")
        weights = {}
        for number in range(1, recipe.epochs + 1):
            loss = self.learn([training[i] for i in shuffler.permutation(len(training))])
            scores = self.validate(validation) if validation else ()
            epoch = Epoch(number, loss, *scores)
            if not math.isfinite(loss + sum(scores)):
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

    def learn(self, cases: Sequence[LabelledSlide]) -> float:
        """One epoch. Gives the mean loss."""
        self._model.train()
        total, per_step = torch.zeros((), device=self._device), self._recipe.slides_per_step
        with self._bags_of(cases) as bags:
            for done, case in enumerate(cases, start=1):
                loss = self._loss(next(bags), case.label)
                (loss / per_step).backward()
                total += loss.detach()
                if done % per_step == 0 or done == len(cases):
                    self._step()
        if self._recipe.cosine:
            self._schedule.step()
        return total.item() / len(cases)

    def validate(self, cases: Sequence[LabelledSlide]) -> tuple[float, float]:
        """The mean loss, and the accuracy."""
        logits = self._logits(cases)
        labels = torch.tensor([case.label for case in cases])
        return cross_entropy(logits, labels).item(), (
            logits.argmax(1) == labels
        ).float().mean().item()

    def answer(self, cases: Sequence[LabelledSlide]) -> Answers:
        """Predict these slides with the weights as they are."""
        return Answers(cases, self._logits(cases).numpy())

    def _logits(self, cases: Sequence[LabelledSlide]) -> Tensor:
        self._model.eval()
        with torch.no_grad(), self._bags_of(cases) as bags:
            return torch.stack(list(map(self._model, bags))).cpu()

    def _bags_of(self, cases: Sequence[LabelledSlide]) -> closing[Generator[Tensor]]:
        return closing(self._bags.in_order([case.file for case in cases], self._device))

    def _loss(self, bag: Tensor, label: int) -> Tensor:
        model, share, target = self._model, self._recipe.instance_weight, self._labels[label]
        if not isinstance(model, PatchwiseModel):
            return cross_entropy(model(bag), target)
        hidden, attention = model.encode(bag)
        loss = cross_entropy(model.classify(model.aggregate(hidden, attention)), target)
        if not share:
            return loss
        classifier = self._instance_classifiers[label]
        return (1 - share) * loss + share * instance_loss(hidden, attention, classifier)

    def _step(self) -> None:
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._steps += 1
        if self._recipe.lookahead and self._steps % _LOOKAHEAD_STEPS == 0:
            with torch.no_grad():
                for slow, fast in zip(self._slow_weights, self._weights, strict=True):
                    fast.copy_(slow.lerp_(fast, _LOOKAHEAD_SHARE))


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
