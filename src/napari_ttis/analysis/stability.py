"""How much a prediction depends on the ratio and on luck."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.explaining.what_if import blend_within
from napari_ttis.core.progress import Progress, held_at, stage
from napari_ttis.core.records.result import Result
from napari_ttis.core.words import decimal

if TYPE_CHECKING:
    from napari_ttis.core.engine import Engine

RATIOS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
DRAWS = 20
_ALIKE_RATIO = 0.33


@dataclass(frozen=True, kw_only=True, eq=False)
class Stability:
    of: Result
    ratios: Floats
    ttis: Floats
    """(ratios, C) the blend's outputs."""
    random: Floats
    """(ratios, draws, C) those of random subsets, each as large as one view's."""
    is_complete: bool = True

    def in_words(self, result: Result) -> str:
        """Sum it up, with the class names of a result that is `of` but for its ratio."""
        if not self.is_complete:
            return f"Only ratios up to {100 * self.ratios[-1]:.3g}\xa0% have been tried so far."
        ratio, winner, class_names = (
            self.of.settings.ratio,
            self.of.class_index(),
            result.class_names,
        )
        if not result.has_classes:
            drawn = _span(self.random[self.ratios == ratio])
            return f"At {100 * ratio:.3g}\xa0%, {DRAWS} random subsets give {drawn}."
        draws = np.count_nonzero(self.of.task.winner(self.random[self.ratios == ratio]) == winner)
        of_draws = (
            f"At {100 * ratio:.3g}\xa0%, {class_names[winner]} wins in {draws} of {DRAWS} random "
            "subsets."
        )
        if self.of.blending.calibration is not None:
            return of_draws
        others = ", ".join(
            f"{100 * r:.3g}" for r in self.ratios[self.of.task.winner(self.ttis) != winner]
        )
        if others:
            return f"{of_draws} Another class wins at {others}\xa0%."
        return f"{of_draws} It holds at every ratio tried."

    def verdict(self, result: Result) -> str:
        """Say whether the class of a result, at its own ratio, holds at the others."""
        if not self.is_complete:
            return ""
        if self.of.blending.calibration is not None:
            calibrated = f"{100 * self.of.settings.ratio:.3g}\xa0%"
            return f"Only {calibrated} is calibrated, so other ratios cannot be compared with it."
        # At a far smaller ratio so few patches are left that any class may change.
        alike = self.ttis[self.ratios >= _ALIKE_RATIO * result.settings.ratio]
        if not result.has_classes:
            return f"At similar and larger ratios, the {result.task.score_name} is {_span(alike)}."
        if (result.task.winner(alike) != result.class_index()).any():
            return "The class depends on the ratio, so take it as a close call."
        return "The class holds at similar and larger ratios."


def _span(values: Floats) -> str:
    return f"{decimal(values.min())} to {decimal(values.max())}"


def stability(
    engine: "Engine",
    result: Result,
    progress: Progress | None = None,
    so_far: Callable[[Stability], None] = lambda _: None,
) -> Stability:
    """Run `result` again at other ratios, with the `analysis` that made it."""
    # A calibration that the result does not have must not shift one of the other ratios.
    settings = replace(result.settings, calibration=result.blending.calibration)
    random = np.random.default_rng(settings.seed)
    ratios = sorted({*RATIOS, settings.ratio})
    blends, drawn = dict[float, Floats](), list[list[Floats]]()

    def found(is_complete: bool) -> Stability:
        return Stability(
            of=result,
            ratios=np.array(list(blends)),
            ttis=np.array(list(blends.values())),
            random=np.array(drawn),
            is_complete=is_complete,
        )

    for step, ratio in enumerate(ratios):
        steady = held_at(progress, "Trying other ratios", step / len(ratios))
        changed = replace(settings, ratio=ratio)
        rerun = engine.run(changed, reuse=result, progress=steady)
        if (blend := blend_within(engine, rerun, result, steady)) is None:
            continue
        blends[ratio], size = blend, changed.budget_for(result.patches)
        subsets = [random.choice(result.rows, size, replace=False) for _ in range(DRAWS)]
        with stage(steady, ""):
            drawn.append([engine.predict(np.sort(subset)) for subset in subsets])
        if 1 < len(blends) < len(ratios):
            so_far(found(False))
    return found(True)
