"""Class names as people type them."""

import re

from napari_ttis.core.errors import InputError


def parse_class_names(typed: str) -> list[str]:
    """Read "LUAD, LSCC", or "1 = LSCC; 0 = LUAD". In the second form, names may hold commas."""
    numbered = re.split(r"(?:^|[,;])\s*(\d+)\s*[=:]", typed)
    if numbered[0] or len(numbered) == 1:
        return [
            name.strip()
            for name in typed.strip(",; ").split(";" if ";" in typed.strip("; ") else ",")
        ]
    numbers = [int(number) for number in numbered[1::2]]
    if sorted(numbers) != list(range(len(numbers))):
        raise InputError(
            f"The classes are numbered {', '.join(map(str, numbers))}. Number each once, "
            "from 0, or just list the names in the model's order."
        )
    return [name.strip(",; ") for _, name in sorted(zip(numbers, numbered[2::2], strict=True))]
