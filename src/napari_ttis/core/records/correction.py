"""A repair of patch coordinates that were stored in another frame than the slide's."""

import math
import re
from dataclasses import dataclass

import numpy as np

from napari_ttis.core.arrays import Array
from napari_ttis.core.errors import InputError

_NUMBER = r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
_STEP = re.compile(rf"[\s,;]*(?:(swap)|scale\s*=\s*{_NUMBER}|d([xy])\s*=\s*{_NUMBER})(?=[\s,;]|$)")


@dataclass(frozen=True, kw_only=True)
class Correction:
    """Swap x and y, then scale, then shift. As text: "swap,scale=0.25,dx=100,dy=200"."""

    swap: bool = False
    scale: float = 1.0
    dx: float = 0.0
    dy: float = 0.0

    def __post_init__(self) -> None:
        if not (self.scale > 0 and all(map(math.isfinite, (self.scale, self.dx, self.dy)))):
            raise InputError(f"The correction '{self}' needs a positive scale and finite shifts.")

    @classmethod
    def parse(cls, text: str) -> "Correction":
        steps = _STEP.findall(text.lower())
        numbers = {
            f"d{axis}" if axis else "scale": scale or shift
            for _, scale, axis, shift in steps
            if scale or axis
        }
        swaps = sum(bool(step[0]) for step in steps)
        if (
            not steps
            or _STEP.sub("", text.lower()).strip(" ,;")
            or len(numbers) + min(swaps, 1) < len(steps)
        ):
            raise InputError(
                f"The correction '{text}' cannot be read. Give each of swap, scale=FACTOR, dx=PX "
                "and dy=PX at most once, such as 'swap,scale=0.25'."
            )
        return cls(swap=bool(swaps), **{name: float(value) for name, value in numbers.items()})

    def __str__(self) -> str:
        numbers = {"scale": (self.scale, 1), "dx": (self.dx, 0), "dy": (self.dy, 0)}
        steps = [f"{name}={now:.10g}" for name, (now, usual) in numbers.items() if now != usual]
        return ",".join(["swap", *steps] if self.swap else steps) or "scale=1"

    def in_words(self) -> str:
        steps = ["swap x and y"] if self.swap else []
        if self.scale > 1:
            steps.append(f"multiply by {self.scale:.5g}")
        elif self.scale < 1:
            steps.append(f"divide by {1 / self.scale:.5g}")
        if self.dx or self.dy:
            steps.append(f"shift by ({self.dx:,.10g}, {self.dy:,.10g}) px")
        return " and ".join(steps) or "leave as they are"

    def then(self, second: "Correction") -> "Correction":
        dx, dy = second.apply(np.array([[self.dx, self.dy]]))[0].tolist()
        return Correction(
            swap=self.swap != second.swap, scale=self.scale * second.scale, dx=dx, dy=dy
        )

    def apply(self, coords: Array) -> Array:
        return (coords[:, ::-1] if self.swap else coords) * self.scale + np.array(
            [self.dx, self.dy]
        )
