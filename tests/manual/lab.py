"""A small synthetic lab, with the files that the manual's pages assume their reader has."""

import shutil
from pathlib import Path

import numpy as np
import torch

from napari_ttis.encoding.network import Network, Preprocessing
from napari_ttis.io.tables import write_csv
from napari_ttis.review.worklist import open_worklist
from tests.cases import seeded
from tests.files import OWN_CODE, write_embeddings, write_geojson, write_marked_slide
from tests.manual.shell import run_line
from tests.models import layouts
from tests.review.cases import enter

CLASSES = ("LUAD", "LUSC")
SLIDES = ("a", "case", *(f"slide-{number}" for number in range(4)))
FOLDS, PATCH = 3, 256
# The tissue lies in the region of which the manual makes a figure.
SIZE = (4864, 2304)
CORNERS = np.stack(np.divmod(np.arange(20), 4), axis=1) * PATCH + (3072, 768)


def write_lab(folder):
    """Write what a reader has before any command: slides, embeddings, tables and checkpoints."""
    # With this seed a study has mistakes and a class that TTIS changes, which pages review.
    rows = write_cohort(folder / "features", SLIDES, seed=1)
    write_csv(folder / "labels.csv", rows)
    patients = [{"slide_id": name, "case_id": f"P{at // 2}"} for at, name in enumerate(SLIDES)]
    write_csv(folder / "slides.csv", patients)
    external = [f"C3L-{number:05}-21" for number in range(4)]
    write_csv(folder / "cptac.csv", write_cohort(folder / "cptac", external, seed=0))
    trained_on = [f"TCGA-Z1-{number:04}-01Z-00-DX1" for number in range(21)]
    write_cohort(folder / "training-features", trained_on, seed=2)

    for name in ("slides", "lesion_annotations"):
        (folder / name).mkdir()
    for at, row in enumerate(rows):
        slide = folder / "slides" / f"{row['slide_id']}.svs"
        side = PATCH - 4 * at  # or a study would refuse them as copies of one slide
        write_marked_slide(slide, SIZE, CORNERS, side, downsamples=(1, 4, 16))
        if row["label"] == CLASSES[1]:
            outline = folder / "lesion_annotations" / f"{row['slide_id']}.geojson"
            write_geojson(outline, *CORNERS[0].tolist(), PATCH)

    for seed, name in enumerate(("s_0_checkpoint.pt", "model.pt", "model.ckpt", "genes.pt")):
        write_checkpoint(folder / name, seed)
    write_folds(folder / "checkpoints", folder / "splits")
    (folder / "my_model.py").write_text(OWN_CODE)


def write_cohort(folder, names, seed):
    """Write one bag for each patient, whose first patches reveal its class, and give the labels."""
    random = np.random.default_rng(seed)
    folder.mkdir()
    rows = []
    for at, name in enumerate(names):
        features = random.normal(size=(len(CORNERS), layouts.WIDTH)).astype(np.float32)
        features[:3, :2] += 4 * (at % 2)
        write_embeddings(folder / f"{name}.h5", features, CORNERS, patch_size=PATCH)
        row = {"slide_id": name, "case_id": f"{folder.name}-{at}", "label": CLASSES[at % 2]}
        rows.append(row | {"site": f"Site {at // 2}", "days": 90 + at, "dead": 1, "size": 9.5 + at})
    return rows


def write_checkpoint(path, seed):
    """Save random weights for two classes as CLAM does, with no word on what they mean."""
    layout = layouts.abmil(["attention_net.0"], layouts.gated("attention_net.3."), "classifiers", 2)
    weights = layouts.as_clam(layout).state_dict()
    weights["classifiers.bias"] += 0.01 * seed * torch.tensor([1, -1])
    torch.save(weights, path)


def write_folds(checkpoints, splits):
    for folder in (checkpoints, splits):
        folder.mkdir(parents=True)
    for fold in range(FOLDS):
        write_checkpoint(checkpoints / f"s_{fold}_checkpoint.pt", fold)
        parts = ["test" if at // 2 == fold else "train" for at in range(len(SLIDES))]
        rows = [{"slide_id": name, "split": part} for name, part in zip(SLIDES, parts, strict=True)]
        write_csv(splits / f"splits_{fold}.csv", rows)


def tiny_network(choice):
    """Stand in for an encoder's download, with random weights of the true width."""
    width = choice.preset.width
    project = seeded(lambda: torch.nn.Linear(3, width))

    def texts(descriptions, device):
        seeds = (list(text.encode()) for text in descriptions)
        return torch.tensor(np.stack([np.random.default_rng(s).normal(size=width) for s in seeds]))

    return Network(
        module=project,
        images=lambda images: project(images.mean(dim=(2, 3))),
        preprocessing=Preprocessing.of(choice.preset),
        texts=texts if choice.preset.has_text else None,
    )


def return_reviews():
    """Bring back two reviewers' copies of the pack, in which each has answered for every slide."""
    for folder, reviewer in (("from-a", "Reviewer A"), ("from-b", "Reviewer B")):
        worklist = open_worklist(shutil.copytree(Path("round-1"), Path(folder)))
        for item in worklist.items:
            enter(worklist, reviewer, item.slide_id, "diagnosis", value=item.digest.prediction)


def make_results(out="results", bags="features", flags=""):
    run_line(f"napari-ttis run {bags} --model model.pt --slides slides --out {out} {flags}")


def save_result_of_a(bag, slides):
    """Leave `a.ttis` in the lab, as the dock's Save would."""
    run_line(f"napari-ttis run {bag} --model s_0_checkpoint.pt --slides {slides} --out saved")
    shutil.copy("saved/a.ttis", ".")


def prepare_audit():
    make_results("other-results", "cptac")


def prepare_encoders():
    shutil.rmtree("features")


def prepare_evaluation():
    shutil.copytree("slides", "camelyon16")
    table = Path("labels.csv").read_text(encoding="utf-8")
    table = table.replace(CLASSES[0], "Normal").replace(CLASSES[1], "Tumour")
    Path("camelyon16.csv").write_text(table, encoding="utf-8")


def prepare_figures():
    make_results()
    shutil.copy("results/case.ttis", ".")
    save_result_of_a("features/a.h5", "slides")
    for percent in (10, 30):
        make_results(f"ratio-{percent}", "features/case.h5", f"--ratio {percent / 100}")


def prepare_reports():
    make_results()
    run_line("napari-ttis pack results --out round-1")
    run_line("napari-ttis evaluate --embeddings features --labels labels.csv --out study")


def prepare_training():
    write_folds(Path("results/lung_s1"), Path("splits/lung_100"))


def prepare_one_slide():
    for file in ("slides/a.svs", "features/a.h5"):
        shutil.move(file, ".")
    save_result_of_a("a.h5", ".")


# What a page takes for granted beyond the lab, such as the output of another page.
PREPARATIONS = {
    "audit.md": prepare_audit,
    "encoders.md": prepare_encoders,
    "evaluation.md": prepare_evaluation,
    "figures.md": prepare_figures,
    "reports.md": prepare_reports,
    "tour.md": prepare_one_slide,
    "training.md": prepare_training,
    "your-data.md": prepare_one_slide,
}
