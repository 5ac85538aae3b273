"""Training a MIL model on slide labels, one slide at a time, with early stopping."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from napari_ttis.cohort.features import Features
from napari_ttis.cohort.labels import LabelledSlide
from napari_ttis.cohort.recipes import TrainingRecipe
from napari_ttis.core.devices import CPU, choose_device, is_out_of_memory, on_device
from napari_ttis.core.errors import InputError
from napari_ttis.core.model.domain import domain_of
from napari_ttis.core.model.protocol import PatchwiseModel
from napari_ttis.io.layouts import ARCHITECTURES
from napari_ttis.io.training_slides import HashedSlides
from napari_ttis.models.base import MilModel

_INSTANCES = 8
_LOOKAHEAD_STEPS, _LOOKAHEAD_SHARE = 6, 0.5


class Epoch(NamedTuple):
    number: int
    training_loss: float
    validation_loss: float
    validation_accuracy: float

    def describe(self) -> str:
        return (
            f"Epoch {self.number}: training loss {self.training_loss:.3f}, validation loss "
            f"{self.validation_loss:.3f} and accuracy {self.validation_accuracy * 100:.1f} %."
        )


class Trained(NamedTuple):
    model: MilModel
    """With the weights of the best epoch."""
    history: list[Epoch]

    @property
    def best(self) -> Epoch:
        return min(self.history, key=lambda epoch: epoch.validation_loss)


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
    on_start: Callable[[int], object] = lambda size: None,
    on_epoch: Callable[[Epoch], None] = lambda epoch: None,
) -> Trained:
    """The same slides, seed and machine give the same weights.

    `on_start` is told how many bytes the weights take, so that it can check for room.
    `patch_microns` is the patches' side, where the slides tell it and the embeddings do not.
    """
    place, description = choose_device(device)
    seen = [*training, *validation]
    features = Features(seen, allow_mismatch=allow_mismatch)
    with _seeded(seed, place):
        architecture: Callable[..., MilModel] = ARCHITECTURES[recipe.architecture]
        model = architecture(features.width, len(class_names), **recipe.model_arguments)
        model.info = replace(
            model.info,
            class_names=class_names,
            encoder=features.encoder,
            patch_microns=patch_microns or features.patch_microns,
        )
        on_start(sum(weight.nbytes for weight in model.state_dict().values()))
        learner = _Learner(model, recipe, features, place)
        shuffler = np.random.default_rng(seed)
        trained, weights = Trained(model, []), {}
        for number in range(1, recipe.epochs + 1):
            try:
                loss = learner.learn([training[i] for i in shuffler.permutation(len(training))])
                epoch = Epoch(number, loss, *learner.validate(validation))
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                raise InputError(
                    f"{description} ran out of memory while training {recipe.architecture}. "
                    "Lower --width, or choose another --device."
                ) from error
            if not math.isfinite(epoch.training_loss + epoch.validation_loss):
                raise InputError(
                    f"{recipe.architecture} diverged in epoch {number}: its loss is not finite. "
                    "Lower --learning-rate, and check the scale of the embeddings."
                )
            trained.history.append(epoch)
            on_epoch(epoch)
            if trained.best is epoch:
                weights = copy.deepcopy(model.state_dict())
            elif number - trained.best.number >= recipe.patience and number >= recipe.least_epochs:
                break
    model.load_state_dict(weights)
    model.to(CPU).eval()
    patients = {case.slide_id: case.patient for case in seen}
    model.training_domain = domain_of([*patients.values()], lambda index: features.of(seen[index]))
    model.training_slides = HashedSlides.of_slides(patients, features.checksums)
    return trained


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
        self, model: MilModel, recipe: TrainingRecipe, features: Features, device: torch.device
    ) -> None:
        self._model, self._recipe, self._features, self._device = model, recipe, features, device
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

    def learn(self, cases: Sequence[LabelledSlide]) -> float:
        """One epoch. Gives the mean loss."""
        self._model.train()
        total, per_step = torch.zeros((), device=self._device), self._recipe.slides_per_step
        for done, case in enumerate(cases, start=1):
            loss = self._loss(case)
            (loss / per_step).backward()
            total += loss.detach()
            if done % per_step == 0 or done == len(cases):
                self._step()
        if self._recipe.cosine:
            self._schedule.step()
        return total.item() / len(cases)

    def validate(self, cases: Sequence[LabelledSlide]) -> tuple[float, float]:
        """The mean loss, and the accuracy."""
        self._model.eval()
        with torch.no_grad():
            logits = torch.stack([self._model(self._bag(case)) for case in cases]).cpu()
        labels = torch.tensor([case.label for case in cases])
        return cross_entropy(logits, labels).item(), (
            logits.argmax(1) == labels
        ).float().mean().item()

    def _bag(self, case: LabelledSlide) -> Tensor:
        return on_device(self._features.of(case), self._device)

    def _loss(self, case: LabelledSlide) -> Tensor:
        model, share = self._model, self._recipe.instance_weight
        label = torch.tensor(case.label, device=self._device)
        if not isinstance(model, PatchwiseModel):
            return cross_entropy(model(self._bag(case)), label)
        hidden, attention = model.encode(self._bag(case))
        loss = cross_entropy(model.classify(model.aggregate(hidden, attention)), label)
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
