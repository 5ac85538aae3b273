"""What of a result is on show."""

from dataclasses import dataclass, replace

from napari_ttis.core.arrays import Ints
from napari_ttis.core.result import Result
from napari_ttis.core.settings import VIEWS
from napari_ttis.overlay.colourings import PatchMap
from napari_ttis.overlay.maps import map_titles, patch_map
from napari_ttis.overlay.painter import Painter

OVERLAY = "TTIS overlay"


@dataclass(frozen=True, kw_only=True, eq=False)
class Display:
    map: str | None = None
    views: tuple[str, ...] = VIEWS
    starts: bool = True
    opacity: float = 0.7
    side_by_side: bool = False
    hidden: bool = False
    outlined: bool | None = None
    """By default, patches are filled when zoomed out and outlined when zoomed in."""
    picked: Ints | None = None

    def patch_map(self, result: Result) -> PatchMap | None:
        return patch_map(result, self.map) if self.map and self.map in map_titles(result) else None

    def painters(self, result: Result | None) -> dict[str, Painter]:
        """A painter for each panel, by its title. Empty if the result cannot be overlaid."""
        if result is None or not result.can_be_overlaid:
            return {}
        shown = self.patch_map(result)
        panels = {OVERLAY: tuple(name for name in result.views if name in self.views)}
        if self.side_by_side:
            panels = {f"{name.capitalize()} view": (name,) for name in result.views}
        return {
            title: Painter(
                result,
                shown,
                views,
                starts=self.starts,
                opacity=self.opacity,
                picked=self.picked,
                outlined=self.outlined,
            )
            for title, views in panels.items()
        }

    def with_next_view(self, result: Result | None) -> "Display":
        """Each view alone in turn, and then all together."""
        names = tuple(result.views) if result else VIEWS
        cycle = [*((name,) for name in names), VIEWS]
        step = cycle.index(self.views) + 1 if self.views in cycle else 0
        return replace(self, views=cycle[step % len(cycle)], hidden=False, side_by_side=False)
