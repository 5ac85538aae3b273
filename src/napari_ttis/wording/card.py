"""A result as a card in a notebook."""

from html import escape

from napari_ttis.core.records.headline import headline
from napari_ttis.core.records.result import Result
from napari_ttis.palettes import as_hex
from napari_ttis.wording.captions import disagreement, weights_in_words
from napari_ttis.wording.predictions import in_full, summarise
from napari_ttis.wording.robustness import cautions, rests_on, seed_range
from napari_ttis.wording.tissue_types import mostly_from

_BAR_PIXELS = 120


def as_html(result: Result) -> str:
    parts = [f"<b>{escape(result.slide_id)}</b>", f"<big>{escape(headline(result))}</big>"]
    parts += map(escape, filter(None, [mostly_from(result), rests_on(result), seed_range(result)]))
    if summary := summarise(result):
        index = result.class_index()
        rows = [
            f"<th></th><th colspan=2>{escape(result.task.number_name(index))}</th><th>weight</th>"
        ]
        for one in (*summary.overall, *summary.views.values()):
            share, weight = (
                one.prediction.number(index) if result.has_classes else 0,
                "" if one.weight is None else f"{one.weight:.3f}",
            )
            style = (
                f"width: {share * _BAR_PIXELS:.0f}px; height: 1em; background: {as_hex(one.colour)}"
            )
            rows.append(
                f'<td>{one.title}</td><td><div style="{style}"></div></td>'
                f"<td>{in_full(one.prediction, index)}</td><td>{weight}</td>"
            )
        parts.append(f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>")
    remarks = [weights_in_words(result), disagreement(result), *cautions(result), *result.notes]
    parts += (f"<small>{escape(remark)}</small>" for remark in remarks if remark)
    return "".join(f"<div>{part}</div>" for part in parts)
