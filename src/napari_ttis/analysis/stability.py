"""How much a prediction depends on the ratio, on the seed and on luck."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from napari_ttis.core.arrays import Floats
from napari_ttis.core.progress import Progress, stage
from napari_ttis.core.result import Result

if TYPE_CHECKING:
    from napari_ttis.core.pipeline import Analysis

RATIOS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
DRAWS = 20
SEEDS = 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Stability:
    of: Result
    ratios: Floats
    ttis: Floats
    """(ratios, C) the blend's probabilities."""
    random: Floats
    """(ratios, draws, C) those of random subsets, each as large as one view's."""
    seeds: dict[int, Floats]
    """The blend's probabilities at the result's own ratio. Its own seed comes first."""

    def in_words(self, class_names: tuple[str, ...]) -> str:
        by_seed, ratio = np.array(list(self.seeds.values())), self.of.settings.ratio
        winner = by_seed[0].argmax()
        name, own = class_names[winner], by_seed[:, winner]
        seeds = np.count_nonzero(by_seed.argmax(axis=1) == winner)
        draws = np.count_nonzero(self.random[self.ratios == ratio].argmax(axis=2) == winner)
        others = ", ".join(
            f"{100 * r:.3g}" for r in self.ratios[self.ttis.argmax(axis=1) != winner]
        )
        return (
            f"At {100 * ratio:.3g}\xa0%, {name} {'holds' if seeds == len(own) else 'wins only'} "
            f"with {seeds} of {len(own)} seeds (p from {own.min():.3f} to {own.max():.3f}), and "
            f"in {draws} of {DRAWS} random subsets. "
        ) + (
            f"Another class wins at {others}\xa0%." if others else "It holds at every ratio tried."
        )


def stability(analysis: "Analysis", result: Result, progress: Progress | None = None) -> Stability:
    """Run `result` again at other ratios and seeds, with the `analysis` that made it."""
    settings, random = result.settings, np.random.default_rng(result.settings.seed)
    ratios = sorted({*RATIOS, settings.ratio})
    seeds = [(settings.seed + step) % 2**32 for step in range(SEEDS)]
    blends, drawn, by_seed = [], [], {}

    def during(name: str, step: int) -> Progress | None:
        return progress and (lambda *_: progress(name, step / (len(ratios) + SEEDS)))

    def blend(progress: Progress | None, **changes: float) -> Floats:
        changed = replace(settings, **changes)  # type: ignore[arg-type]
        rerun = analysis.run(changed, reuse=result, progress=progress, stand_ins=False)
        assert rerun.probabilities is not None
        return rerun.probabilities

    for step, ratio in enumerate(ratios):
        blends.append(blend(during("Trying other ratios", step), ratio=ratio))
        size = replace(settings, ratio=ratio).budget_for(result.patches)
        subsets = [random.choice(result.patches, size, replace=False) for _ in range(DRAWS)]
        with stage(during("Trying random subsets", step), ""):
            drawn.append([analysis.predict(np.sort(subset)) for subset in subsets])
    for step, seed in enumerate(seeds, start=len(ratios)):
        by_seed[seed] = blend(during("Trying other seeds", step), seed=seed)
    return Stability(
        of=result,
        ratios=np.array(ratios),
        ttis=np.array(blends),
        random=np.array(drawn),
        seeds=by_seed,
    )
