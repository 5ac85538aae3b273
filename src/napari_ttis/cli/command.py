"""What every command checks of its line, before its own code runs."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from napari_ttis.core.errors import InputError

_PLACES = ("DIR", "FOLDER", "FILE", "TABLE", "PATH", "WORKLIST")


class Command(TyperCommand):
    """Refuse a second input where one is taken, since the parser would keep only the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, given = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(given).items():
            if count > 1 and isinstance(option, TyperOption) and _takes_one_input(option):
                advice = "Give it once"
                if option.metavar == "DIR":
                    advice += ", with one folder that holds them all"
                raise InputError(f"{option.opts[0]} is given {count} times. {advice}.")
        return super().parse_args(ctx, args)


def _takes_one_input(option: TyperOption) -> bool:
    return not option.multiple and option.metavar in _PLACES and option.name != "out"
