"""What of a result is on show."""

from dataclasses import dataclass

from napari_ttis.core.result import Result
from napari_ttis.core.settings import VIEWS
from napari_ttis.overlay.maps import map_titles, patch_map
from napari_ttis.overlay.painter import Painter


@dataclass(frozen=True, kw_only=True)
class Display:
    map: str | None = None
    views: tuple[str, ...] = VIEWS
    starts: bool = True
    opacity: float = 0.7
    side_by_side: bool = False
    hidden: bool = False

    def painters(self, result: Result | None) -> dict[str, Painter]:
        """A painter for each panel, by its title. Empty if the result cannot be overlaid."""
        if result is None or not result.can_be_overlaid:
            return {}
        shown = patch_map(result, self.map) if self.map and self.map in map_titles(result) else None
        panels = {"TTIS overlay": tuple(name for name in result.views if name in self.views)}
        if self.side_by_side:
            panels = {f"{name.capitalize()} view": (name,) for name in result.views}
        return {
            title: Painter(result, shown, views, starts=self.starts, opacity=self.opacity)
            for title, views in panels.items()
        }
