import shutil
import threading

import numpy as np
import openslide
import pytest
import shapely

from napari_ttis import palettes
from napari_ttis.case.pairing import embeddings_for
from napari_ttis.encoding.preview import MASK_EDGE
from tests.encoding import encoders
from tests.encoding.encoders import needs_extra, tissue, write_slide

OWN, EMBED = "The open embeddings", "The same patches, embedded by this encoder"


@pytest.fixture(autouse=True)
def prompt_cache(tmp_path, monkeypatch):
    encoders.keep_prompts_in(tmp_path / "cache", monkeypatch)


def wait(window, *queues):
    window.qtbot.waitUntil(lambda: not any(jobs.busy for jobs in queues), timeout=300_000)
    window.settle()


def go(window, dialog):
    window.click(dialog.go)
    wait(window, dialog.jobs)


def embed_dialog(window, slide, encoder, **boxes):
    window.enter(window.page.open_panel.slide.text, slide)
    if window.workspace.inputs.bag is None:
        assert "press Embed…" in window.page.next_step.text()
    window.click(window.page.embed)
    dialog = window.page.embed_dialog
    dialog.encoder.name.setEditText(str(encoder))
    dialog.encoder.show_values(device="cpu")  # for float32, and batches of 8
    for name, value in boxes.items():
        getattr(dialog, name).setValue(value)
    wait(window, dialog.previews)
    return dialog


def prompts_dialog(window, encoder, text):
    page = window.turn_to("Guide")
    window.click(page.prompts)
    dialog = page.prompts_dialog
    dialog.encoder.name.setEditText(str(encoder))
    dialog.encoder.show_values(device="cpu")
    dialog.text.setPlainText(text)
    return dialog


@needs_extra
def test_a_bare_slide_goes_to_a_text_guided_view(window, tmp_path):
    tiny, clip = encoders.write_timm(tmp_path / "tiny"), encoders.write_clip(tmp_path / "clip")
    dialog = embed_dialog(window, write_slide(tmp_path / "a.tiff", tissue(), None), tiny, side=64)
    assert "does not state its µm/px" in dialog.preview.label.text()
    assert not dialog.go.isEnabled()
    dialog.mpp.setValue(0.5)
    wait(window, dialog.previews)
    assert dialog.count.text() == "24 patches of 64 px at 20×"
    picture = dialog.preview.picture.toImage()
    assert MASK_EDGE in {picture.pixelColor(x, 400).getRgb()[:3] for x in range(200)}
    go(window, dialog)
    result = window.workspace.result
    assert (dialog.isVisible(), result.patches, result.mpp) == (False, 24, 0.5)
    assert not window.page.next_step.isVisible()
    assert result.embeddings.path == tmp_path / "20x_64px_0px_overlap/features_tiny/a.h5"

    prompts = prompts_dialog(window, clip, "")
    window.choose(prompts.task, "Kidney subtypes")
    assert "Chromophobe: " in prompts.text.toPlainText()
    prompts.text.setPlainText("<b>A: pink tissue\nblue")
    window.click(prompts.go)
    assert "Line 2" in prompts.error.text()
    prompts.text.setPlainText("<b>A: pink tissue\nB: blue cells")
    assert prompts.route.currentText() == EMBED
    window.choose(prompts.route, OWN)
    assert "from tiny" in prompts.notes.text()
    go(window, prompts)
    assert "needs one row of 24 values" in prompts.error.text()
    window.choose(prompts.route, EMBED)
    go(window, prompts)

    page, result = window.dock.pages["Guide"], window.workspace.result
    assert page.source.text() == (
        "It starts from text prompts (<b>A, B), encoded by clip, matched with aligned embeddings."
    )
    assert embeddings_for(tmp_path / "a.tiff") == [result.embeddings.path]
    assert window.fits()
    window.choose(page.similarity, "Similarity to B")
    window.workspace.show(opacity=1.0, outlined=False)
    scores = result.class_similarity[:, 1]
    for row, heat in ((scores.argmin(), 0.0), (scores.argmax(), 1.0)):
        window.look_at(*result.coords[row] + 32, zoom=1)
        x, y = window.middle()
        assert np.abs(window.pixels()[y, x] - palettes.heat(np.array([heat]))[0]).max() <= 3


@needs_extra
def test_embedding_is_cancelled_resumed_and_replaced(window, tmp_path, case, monkeypatch):
    from napari_ttis.encoding.encoder import Encoder

    window.enter(window.page.open_panel.model.text, case.model)
    dialog = embed_dialog(window, write_slide(tmp_path / "a.tiff", tissue()), "UNI", side=64)
    assert "expects 16 features, but UNI gives 1,024" in dialog.notes.text()
    dialog.encoder.name.setEditText(str(encoders.write_timm(tmp_path / "tiny")))
    real, batches, release = Encoder.forward, [], threading.Event()

    def held(encoder, batch):
        assert encoder.device_description == "CPU (as chosen)"
        batches.append(len(batch))
        assert batches != [1, 8, 8] or release.wait(60)
        return real(encoder, batch)

    monkeypatch.setattr(Encoder, "forward", held)
    window.click(dialog.go)
    window.qtbot.waitUntil(lambda: len(batches) == 3, timeout=120_000)
    bar = dialog.progress.bar
    window.qtbot.waitUntil(lambda: bar.isVisible() and bar.text().startswith("8 of 24 patches, "))
    window.click(dialog.dismiss)
    release.set()
    wait(window, dialog.jobs)
    assert list(tmp_path.rglob("*.h5")) == []
    go(window, dialog)
    assert batches == [1, 8, 8, 1, 8]
    assert (window.workspace.result.patches, window.workspace.inputs.model) == (24, None)

    window.click(window.page.embed)
    window.enter(dialog.folder.text, dialog.folder.text.text())
    dialog.side.setValue(32)
    wait(window, dialog.previews)
    go(window, dialog)
    assert (dialog.go.text(), window.workspace.result.patch_size) == ("Replace it", 64)
    go(window, dialog)
    assert window.workspace.result.patch_size == 32


def test_without_the_extra_both_buttons_say_how_to_install_it(window, case, monkeypatch):
    monkeypatch.setattr("napari_ttis.gui.dialogs.encoding_dialog.has_extra", lambda: False)
    window.run(case)
    for dialog in (embed_dialog(window, case.slide, "UNI"), prompts_dialog(window, "PLIP", "A: a")):
        assert dialog.error.isVisible()
        assert 'pip install ".[encoders]"' in dialog.error.text()
        assert not dialog.go.isEnabled()


@needs_extra
def test_a_real_slide_gets_siglips_own_similarities(window, tmp_path, real_data):
    import transformers

    slide = shutil.copy(real_data / "slides/CMU-1-Small-Region.svs", tmp_path)
    siglip = encoders.from_the_hub(encoders.SIGLIP)
    go(window, embed_dialog(window, slide, siglip, magnification=10))
    text = "Tissue: a microscope image of pink tissue\nGlass: a blank white image"
    prompts = prompts_dialog(window, siglip, text)
    assert prompts.route.currentText() == OWN
    go(window, prompts)
    result, opened = window.workspace.result, openslide.OpenSlide(slide)
    corners = result.coords[[0, -1]].astype(int).tolist()
    regions = [opened.read_region(xy, 0, (512, 512)) for xy in corners]
    assert list(result.views) == ["centroid", "class"]
    inputs = transformers.AutoProcessor.from_pretrained(siglip)(
        images=[region.convert("RGB").reduce(2) for region in regions],
        text=[line.partition(": ")[2] for line in text.splitlines()],
        padding="max_length",
        return_tensors="pt",
    )
    own = transformers.AutoModel.from_pretrained(siglip).requires_grad_(False)(**inputs)
    expected = own.image_embeds @ own.text_embeds.T
    np.testing.assert_allclose(result.class_similarity[[0, -1]], expected, atol=1e-3)


@needs_extra
def test_the_dialog_tiles_inside_the_open_annotations(window, tmp_path):
    slide, tiny = write_slide(tmp_path / "a.tiff", tissue()), encoders.write_timm(tmp_path / "tiny")
    dialog = embed_dialog(window, slide, tiny, side=64)
    assert not dialog.inside.isVisible()
    dialog.reject()
    regions = {"Tumor": shapely.box(64, 64, 256, 192), "Stroma": shapely.box(320, 256, 384, 320)}
    window.workspace.files.open_paths(encoders.write_regions(tmp_path / "r.geojson", **regions))
    window.settle()
    window.click(window.page.embed)
    assert dialog.inside.isVisible()
    for choice, count in (("All tissue", 24), ("All annotations", 7), ("Regions of Tumor", 6)):
        window.choose(dialog.inside, choice)
        wait(window, dialog.previews)
        assert dialog.count.text().startswith(f"{count} patches")
    go(window, dialog)
    assert window.workspace.result.patches == 6
    assert window.workspace.inputs.annotations is not None
