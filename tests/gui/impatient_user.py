"""A seeded, impatient user, who never waits for anything to finish, and the files they open."""

import random
from collections import Counter
from types import SimpleNamespace

import numpy as np
from qtpy.QtCore import QPoint, Qt
from qtpy.QtWidgets import QPushButton

import napari_ttis as ttis
from napari_ttis.gui.dialogs.export_dialog import ExportDialog
from napari_ttis.gui.dock.pictures import PatchPicture
from napari_ttis.overlay.maps import maps_of
from napari_ttis.workspace.display import Step
from napari_ttis.workspace.explore.request import Request
from tests.cases import make_model, make_quantity_model
from tests.cohort.labelled import command
from tests.files import write_case, write_geojson
from tests.workspace.test_other_slides import A, B

PATIENT = (A, B)
Key, LEFT = Qt.Key, Qt.MouseButton.LeftButton
KEYS = [*"hfvrd0+-", Key.Key_Escape, Key.Key_Up, Key.Key_F2, Key.Key_F4, Key.Key_F6, Key.Key_F8]
EXPORTS = (".csv", ".csv", ".geojson", ".png", ".svg", ".html")


def write_files(folder):
    """Write four slides, of which two are one patient's, four models, and results with types."""
    write_geojson(folder / "a.geojson", 300, 300, 200)
    cases = {
        name: write_case(folder, name, seed, mpp=None if name == "b" else 0.5)
        for seed, name in enumerate(("a", "b", *PATIENT))
    }
    others = {
        "rival": make_model(seed=1),
        "binary": make_model(classes=2, seed=2),
        "survival": make_quantity_model(reference=tuple(np.linspace(-3, 0, 50))),
    }
    models = [cases["a"].model]
    for name, model in others.items():
        ttis.save_model(model, path := folder / f"{name}.safetensors")
        models.append(path)
    bags, typed = [case.embeddings for case in cases.values()], folder / "results"
    command("run", *bags, "--model", models[0], "--slides", folder, "--out", typed)
    ttis.tissue_types(typed, count=4)
    return SimpleNamespace(cases=cases, models=models, typed=typed)


class ImpatientUser:
    """Acts at random. An action gives False if it cannot be done just now, and is not counted."""

    def __init__(self, window, files, folder, seed):
        self.window, self.files, self.rng = window, files, random.Random(seed)
        self.dock, self.workspace = window.dock, window.workspace
        self.saved, self.exports = folder / "saved.ttis", folder / "exports"
        self.exports.mkdir()
        self.done, self.history = Counter(), []
        self.exported = {}
        """The result that each file was asked to hold."""
        self.has_cancelled = False
        self._weights = {
            self.open_case: 2,
            self.open_embeddings: 1,
            self.open_model: 1,
            self.open_typed_result: 2,
            self.open_saved: 1,
            self.open_other_slide: 4,
            self.close_file: 1,
            self.save: 1,
            self.run: 5,
            self.cancel: 2,
            self.drag_ratio: 3,
            self.set_clusters: 3,
            self.open_second_model: 2,
            self.swap_models: 4,
            self.close_second_model: 2,
            self.delete_layer: 0.5,
            self.turn_page: 10,
            self.press_key: 8,
            self.click_strip: 6,
            self.show_map: 5,
            self.show_types: 4,
            self.pick_type: 6,
            self.click_bar: 12,
            self.click_picture: 8,
            self.click_slide: 4,
            self.step_hotspots: 6,
            self.pick_patches: 5,
            self.click_what_if: 12,
            self.click_on_page: 8,
            self.open_export: 1,
            self.choose_export: 5,
            self.write_export: 20,
            self.close_export: 6,
        }

    @property
    def dialog(self):
        return next((one for one in self.dock.findChildren(ExportDialog) if one.isVisible()), None)

    def act(self):
        while True:
            (action,) = self.rng.choices(list(self._weights), list(self._weights.values()))
            self.history.append([action.__name__])
            if action() is not False:
                break
            self.history.pop()
        self.done[action.__name__] += 1
        self.window.qtbot.wait(self.rng.choice([0, 0, 0, 5, 20]))

    def choose(self, options):
        """Choose one at random, and note which for the report of a failure."""
        chosen = self.rng.choice(list(options))
        self.history[-1].append(chosen.text() if hasattr(chosen, "text") else str(chosen)[-40:])
        return chosen

    def choose_case(self):
        # The slide without a scale is rare, since it makes napari replace every layer.
        return self.files.cases[self.choose(["b", *3 * ["a", *PATIENT]])]

    def click_one(self, widgets):
        if not (usable := [one for one in widgets if one.isVisible() and one.isEnabled()]):
            return False
        self.window.qtbot.mouseClick(self.choose(usable), LEFT)

    def open_case(self):
        case, model = self.choose_case(), self.choose(self.files.models)
        self.workspace.files.open(Request(slide=case.slide, model=model, run=True))

    def open_embeddings(self):
        self.workspace.files.open_paths(self.choose_case().embeddings)

    def open_model(self):
        self.workspace.files.open(Request(model=self.choose(self.files.models), run=True))

    def open_typed_result(self):
        self.workspace.files.open_paths(self.files.typed / f"{self.choose_case().slide.stem}.ttis")

    def open_saved(self):
        return self.saved.exists() and self.workspace.files.open_paths(self.saved)

    def open_other_slide(self):
        return self.click_one(line[0] for line in self.window.page.result_panel.patient.lines)

    def close_file(self):
        self.workspace.files.close(self.choose(["slide", "bag", "model", "annotations"]))

    def save(self):
        return self.workspace.result is not None and self.workspace.save_result(self.saved)

    def run(self):
        button = self.window.page.run_panel.run
        return button.isEnabled() and button.click()

    def cancel(self):
        if self.workspace.jobs.idle:
            return False
        self.has_cancelled = True
        self.dock.progress.cancel.click()

    def drag_ratio(self):
        if not (slider := self.window.page.ratio.slider).isEnabled():
            return False
        for _ in range(3):
            slider.setValue(self.choose(range(1, 101)))

    def set_clusters(self):
        self.window.page.run_panel.clusters.setValue(self.choose(range(6)))

    def open_second_model(self):
        if self.workspace.result is None or self.workspace.result.model is None:
            return False
        self.dock.turn_to("Models")
        field = self.dock.pages["Models"].model.text
        field.setText(str(self.choose(self.files.models)))
        self.window.qtbot.keyClick(field, Key.Key_Return)

    def swap_models(self):
        return self._click_on_models_page(self.dock.pages["Models"].swap)

    def close_second_model(self):
        return self._click_on_models_page(self.dock.pages["Models"].model.clear)

    def delete_layer(self):
        layers = self.window.viewer.layers
        return len(layers) > 0 and layers.remove(layers[self.choose(range(len(layers)))])

    def turn_page(self):
        self.dock.turn_to(self.choose([*self.dock.pages, *["Answer"] * 5]))

    def press_key(self):
        self._press(self.choose(KEYS))

    def click_strip(self):
        steps = self.window.canvas.steps
        return self.click_one([*steps.buttons.values(), *steps.choice_buttons.values()])

    def show_map(self):
        result = self.workspace.result
        return result is not None and self.workspace.show_map(self.choose(maps_of(result)))

    def show_types(self):
        return self.click_one([self.window.canvas.steps.buttons[Step.TYPES]])

    def pick_type(self):
        """Click a patch on the map of types, or make a type stand out as a review does."""
        if self.show_types() is False:
            return False
        if self.rng.random() < 0.7:
            return self.click_slide()
        self.workspace.show(self.workspace.display.with_type(self.choose(range(1, 5))))

    def click_bar(self):
        return self.click_one(self.window.page.result_panel.bars.probabilities.values())

    def click_picture(self):
        return self.click_one(self.dock.findChildren(PatchPicture))

    def click_slide(self):
        canvas = self.window.canvas
        if self.workspace.result is None:
            return False
        canvas.fly_to_patch(self.choose(range(400)))
        top = self.dock.window()
        middle = canvas.widget.mapTo(top, canvas.widget.rect().center() + QPoint(9, 9))
        self.window.qtbot.mouseClick(top.windowHandle(), LEFT, pos=middle)

    def step_hotspots(self):
        tour = self.window.inspection.tour()
        return bool(tour and tour.spots) and self._press(Key.Key_Space)

    def pick_patches(self):
        inspection = self.window.inspection
        if self.workspace.result is None:
            return False
        if self.choose(["rows", "cluster"]) == "rows":
            inspection.pick_rows("Picked", np.array(self.rng.sample(range(400), 60)))
        else:
            inspection.pick_clusters("clusters", [0])

    def click_what_if(self):
        return self.click_one(self.dock.what_if.findChildren(QPushButton))

    def click_on_page(self):
        pages, answer = self.dock.pages, self.window.page.result_panel
        return self.click_one(
            [
                answer.show_set,
                answer.verdict.show_dropped,
                pages["Patches"].card.similar,
                pages["Patches"].back,
                pages["Sampling"].next,
                pages["Trust"].check,
                *self.dock.question.buttons.values(),
            ]
        )

    def open_export(self):
        if self.dialog is not None or self.workspace.result is None:
            return False
        self.window.page.export.click()

    def choose_export(self):
        if (dialog := self.dialog) is None or not dialog.form.isEnabled():
            return False
        box = dialog.form.controls[self.choose(["kind", "kind", "layout", "preset"])]
        box.setCurrentIndex(self.choose(range(box.count())))
        box.activated.emit(box.currentIndex())

    def write_export(self):
        if (dialog := self.dialog) is None or not dialog.go.isEnabled():
            return False
        path = self.exports / f"{self.done['write_export']}{self.choose(EXPORTS)}"
        self.exported[path] = dialog._subjects[0].result
        dialog.save_as(path)

    def close_export(self):
        if (dialog := self.dialog) is None:
            return False
        self.done["close_export, mid-work"] += dialog.busy
        if self.choose(["button", "window"]) == "button":
            dialog.dismiss.click()
        else:
            dialog.close()

    def _click_on_models_page(self, button):
        if self.workspace.result is None or self.workspace.result.other is None:
            return False
        self.dock.turn_to("Models")
        return self.click_one([button])

    def _press(self, key):
        self.window.canvas.widget.setFocus()
        self.window.qtbot.keyClick(self.window.canvas.widget, key)
