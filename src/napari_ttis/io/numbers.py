"""Read a table's column of numbers as people write them, and refuse what could mean two things."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path

from napari_ttis.core.errors import InputError
from napari_ttis.io.tables import WORKBOOKS

_PERCENT_SIGNS = ("%", "\N{FULLWIDTH PERCENT SIGN}")
_NUMBER = re.compile(r"[-+]?(\d+|\d{1,3}([\s'’]\d{3})+|(?=[.,]\d))([.,]\d*)?(e[-+]?\d{1,3})?", re.I)
_AMBIGUOUS_COMMA = re.compile(r"[-−+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?\D*")


def read_numbers(file: Path, column: str, cells: Mapping[int, str]) -> dict[int, float]:
    """Read the cells that are not blank, which are given and returned by their lines."""

    def refusal(line: int, reason: str) -> InputError:
        return InputError(f"Line {line} of {file} has “{cells[line]}” under {column}, {reason}")

    # 1,024 is a thousand or about one, unless another cell shows what the comma is for.
    with_commas = [line for line, cell in cells.items() if "," in cell]
    if with_commas and all(_AMBIGUOUS_COMMA.fullmatch(cells[line]) for line in with_commas):
        raise refusal(
            with_commas[0],
            "whose comma may mark decimals or thousands. Save the numbers without separators of "
            "thousands, and with a decimal point.",
        )
    values = {}
    for line, cell in cells.items():
        if (value := number_in(cell)) is None:
            raise refusal(
                line,
                "where a number is expected. Write it without a unit or separators of thousands, "
                "leave the cell blank, or remove the column.",
            )
        values[line] = value
    with_points = [line for line, cell in cells.items() if "." in cell]
    if with_commas and with_points:
        raise refusal(
            with_points[0],
            f"which has both {cells[with_commas[0]]} and {cells[with_points[0]]}, so one mark may "
            "be of thousands. Save the numbers without separators of thousands.",
        )
    bare = [line for line, cell in cells.items() if not cell.endswith(_PERCENT_SIGNS)]
    # A workbook's own percentages arrive as bare fractions. In text, only 0 is the same either way.
    largest = 1 if file.suffix.lower() in WORKBOOKS else 0
    unclear = [line for line in bare if abs(values[line]) > largest]
    if unclear and len(bare) < len(cells):
        raise refusal(unclear[0], "among percentages. Give every cell a % sign, or none.")
    return values


def number_in(cell: str) -> float | None:
    """Read a number as people write it: "12,5 %" is 0.125."""
    is_percent = cell.endswith(_PERCENT_SIGNS)
    text = (cell[:-1] if is_percent else cell).strip().replace("−", "-")
    if not _NUMBER.fullmatch(text):
        return None
    # Decimal, since 12.3 / 100 in floats is not the 0.123 that a workbook holds.
    number = Decimal(re.sub(r"[\s'’]", "", text).replace(",", "."))
    value = float(number / 100 if is_percent else number)
    return value if math.isfinite(value) else None
