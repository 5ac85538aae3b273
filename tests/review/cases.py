"""A small synthetic worklist whose predictions are known."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np

import napari_ttis as ttis
from napari_ttis.review.log import Entry, Log, ReviewStep
from tests.cases import make_bag, make_model
from tests.files import write_marked_slide

CLASSES = ("Normal", "Tumour")
AWKWARD = (
    'He said "it\'s 5\\6", <b>bold</b> &amp; 🔬 病理\n=HYPERLINK("x");\t-- DROP TABLE entries;'
)
# p(Tumour) of the blend, of all patches and of the class view; and the label.
SLIDES = {
    "normal_001": (0.05, 0.1, 0.05, "Normal"),
    "normal_002": (0.65, 0.6, 0.65, "Normal"),
    "tumor_001": (0.9, 0.2, 0.9, "Tumour"),
    "tumor_002": (0.8, 0.9, 0.3, "tumour"),
    "007": (0.45, 0.4, 0.45, ""),
}


@cache
def _run(seed):
    return ttis.run(make_bag(seed=seed), make_model(classes=2), ttis.Settings(clusters=4))


def make_result(name, blend=0.9, baseline=0.9, class_view=0.9, seed=0, slide=None):
    def odds(of, p):
        return replace(of, output=np.array([1 - p, p], np.float32))

    result = _run(seed).with_class_names(CLASSES)
    views = {
        view: replace(
            chosen, prediction=odds(chosen.prediction, class_view if view == "class" else blend)
        )
        for view, chosen in result.views.items()
    }
    return replace(
        result,
        slide_id=name,
        blend=odds(result.blend, blend),
        baseline=odds(result.baseline, baseline),
        views=views,
        slide=slide and ttis.open_slide(slide).info,
    )


def write_worklist(folder, slides=SLIDES):
    """Results and worklist.csv in `folder`/results, and slides in `folder`/scans."""
    for name in ("results", "scans"):
        (folder / name).mkdir(parents=True)
    for index, (name, (*odds, _)) in enumerate(slides.items()):
        path, size = folder / "scans" / f"{name}.tiff", (2100 + 8 * index, 1700)
        write_marked_slide(path, size, make_bag().coords, 64, 0.5, (1, 4))
        ttis.save_result(make_result(name, *odds, slide=path), folder / "results" / f"{name}.ttis")
    rows = [f"{name},{facts[-1]}\n" for name, facts in slides.items()]
    (folder / "results" / "worklist.csv").write_text("".join(["slide_id,label\n", *rows]), "utf-8")
    return folder / "results"


def enter(worklist, reviewer, slide_id, kind, *, step=ReviewStep.EXPLANATION, subject="", **data):
    digest = next(item.digest for item in worklist.items if item.slide_id == slide_id)
    if kind == "diagnosis":
        data |= {"prediction": digest.prediction, "all_patches": digest.all_patches}
    about = {"slide_id": slide_id, "fingerprint": digest.fingerprint, "subject": subject}
    Log(worklist.home / "reviews", reviewer).append(
        [Entry(kind=kind, data=data, step=step, **about)]
    )


def copy_of_worklist(tmp_path_factory, folder):
    """A worklist that a test may change. Writing the slides once saves seconds."""
    original = tmp_path_factory.getbasetemp() / "worklist"
    if not original.exists():
        write_worklist(original)
    # The results' absolute paths must lead nowhere once a test has removed a slide.
    shutil.copytree(original, folder)
    for file in (folder / "results").glob("*.ttis"):
        ttis.save_result(ttis.load_result(file), file)
    return folder / "results"
