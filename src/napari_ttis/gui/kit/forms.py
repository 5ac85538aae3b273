"""Forms, whose controls magicgui builds from the definitions of their fields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, get_type_hints

from magicgui.widgets import create_widget
from qtpy.QtCore import QSignalBlocker, Signal
from qtpy.QtWidgets import QFormLayout, QWidget

from napari_ttis.gui.kit.widgets import SPACING, as_tip, row, set_tip, text_label


@dataclass(frozen=True)
class Field:
    """The definition of one value in a form: a number, a yes or no, or a choice."""

    label: str
    help: str = ""
    kind: type = str
    default: Any = None
    bounds: tuple[float, float] = (0, 1e6)
    step: float = 1
    decimals: int = 0
    unit: str = ""
    unset: str = ""
    """Shown in place of the lowest number, which then stands for None."""
    is_slider: bool = False
    choices: Mapping[str, str] | None = None
    """Titles, by their values."""
    is_editable: bool = False
    """Whether something else can be typed in place of a choice. The value is then the text."""


def field_of(record: type, name: str, label: str, help: str, **more: Any) -> Field:
    """A field with the type and the default of a dataclass's attribute."""
    return Field(label, help, get_type_hints(record)[name], getattr(record, name), **more)


DEVICE = Field(
    "Device",
    "“auto” takes a CUDA GPU if there is one. Any torch device can be typed.",
    choices={name: name for name in ("auto", "cuda", "cpu")},
    is_editable=True,
)
MPP = Field(
    "µm/px",
    "The slide's scale at full resolution.",
    float,
    bounds=(0, 100),
    step=0.05,
    decimals=4,
    unset="unknown",
)


class Form(QWidget):
    """Labelled rows, whose values are read and shown by name.

    It lays the controls out itself, since magicgui's containers read labels as markup.
    """

    changed = Signal(str)
    """The name of a field that was changed, other than by `show_values`."""

    def __init__(self) -> None:
        super().__init__()
        self.controls: dict[str, Any] = {}
        """The Qt widgets, by name."""
        self._built: dict[str, tuple[Field, Any]] = {}
        self._rows = rows = QFormLayout(self)
        rows.setContentsMargins(0, 0, 0, 0)
        rows.setVerticalSpacing(SPACING)
        rows.setHorizontalSpacing(2 * SPACING)
        rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)

    def add(self, name: str, field: Field, *beside: QWidget) -> Any:
        """Add a field's row, and return its control."""
        control = self.build(name, field)
        holder = row(control, *beside, stretch=[0]) if beside else control
        self.add_row("" if field.kind is bool else field.label, holder, field.help)
        return control

    def add_row(self, title: str, widget: QWidget, tip: str = "") -> None:
        """Add any widget, with a label that is as wide as those of the other forms."""
        label = text_label(title, wrap=False)
        label.setMinimumWidth(label.fontMetrics().horizontalAdvance("Embeddings "))
        for part in (label, widget):
            set_tip(part, tip)
        self._rows.addRow(label, widget)

    def add_wide(self, *widgets: QWidget) -> None:
        """Add a row without a label for each."""
        for widget in widgets:
            self._rows.addRow(widget)

    def build(self, name: str, field: Field) -> Any:
        """Make a field's control without a row, to put it beside another."""
        widget = _widget_for(field)
        self._built[name], self.controls[name] = (field, widget), widget.native
        if field.default is not None:
            self.show_values(**{name: field.default})
        signal = widget.native.editTextChanged if field.is_editable else widget.changed
        signal.connect(lambda: self.changed.emit(name))
        return widget.native

    def value(self, name: str) -> Any:
        field, widget = self._built[name]
        if field.is_editable:
            return widget.native.currentText()
        return None if field.unset and widget.value == widget.min else field.kind(widget.value)

    def show_values(self, **values: Any) -> None:
        """Show values that came from elsewhere."""
        with QSignalBlocker(self):
            for name, value in values.items():
                field, widget = self._built[name]
                if value == self.value(name):
                    continue  # which keeps what is being typed
                if field.is_editable:
                    widget.native.setCurrentIndex(widget.native.findText(value))
                    widget.native.setEditText(value)
                elif field.kind in (int, float):  # magicgui raises beyond the bounds
                    low, high = widget.range
                    widget.value = low if value is None else min(max(value, low), high)
                else:
                    widget.value = value

    def show_row(self, widget: QWidget, is_shown: bool) -> None:
        for part in (widget, self._rows.labelForField(widget)):
            part.setVisible(is_shown)


def _widget_for(field: Field) -> Any:
    def create(widget_type: str | None = None, **options: Any) -> Any:
        options["tooltip"] = as_tip(field.help)
        return create_widget(
            annotation=field.kind, label=field.label, widget_type=widget_type, options=options
        )

    if field.choices is not None:
        widget = create(choices=[(title, value) for value, title in field.choices.items()])
        widget.native.setEditable(field.is_editable)
    elif field.is_slider:
        widget = create("Slider", min=field.bounds[0], max=field.bounds[1], readout=False)
    elif field.kind in (int, float):
        # For whole numbers too: magicgui's own box for them shows neither a unit nor `unset`.
        widget = create("FloatSpinBox", step=field.step)
        widget.native.setDecimals(field.decimals)  # first, since Qt rounds the bounds to them
        widget.range = field.bounds
        widget.native.setSuffix(field.unit)
        widget.native.setSpecialValueText(field.unset)
        widget.native.setKeyboardTracking(False)
    else:
        widget = create()
    return widget
