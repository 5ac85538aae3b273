"""Work through a bag in pieces, to bound memory and to give chances to cancel."""

from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor

from napari_ttis.core.progress import report

BLOCK_ROWS = 4096

_Item = TypeVar("_Item")


class Span(NamedTuple):
    """The stretch of a pass's progress that one step takes up."""

    start: float = 0.0
    end: float = 1.0

    def split(self, *costs: float) -> list["Span"]:
        """Divide it among steps in proportion to their rough costs."""
        marks = (self._at(cost / sum(costs)) for cost in accumulate(costs, initial=0.0))
        return [Span(start, end) for start, end in pairwise(marks)]

    def track(self, items: Sequence[_Item]) -> Iterator[_Item]:
        """Yield the items, reporting progress before each."""
        for index, item in enumerate(items):
            report(self._at(index / len(items)))
            yield item

    def map_rows(
        self, function: Callable[[Tensor], Tensor], rows: Tensor, block_rows: int = BLOCK_ROWS
    ) -> Tensor:
        """Apply a function that treats each row on its own."""
        return torch.cat([function(block) for block in self.track(rows.split(block_rows))])

    def _at(self, share: float) -> float:
        return self.start + share * (self.end - self.start)
