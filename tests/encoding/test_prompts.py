import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import napari_ttis as ttis
from napari_ttis.cli import app
from napari_ttis.encoding.prompts import as_text, parse_prompts, prompts_in, text_vectors
from napari_ttis.encoding.tasks import TASKS
from tests.encoding.encoders import embedder, needs_extra, unit, word_tokenizer

PROMPTS = {"HER2+": ["pink tissue", "pale pink cells"], "Normal": ["blue cells"]}


@pytest.mark.parametrize(
    "text",
    [
        "HER2+: pink tissue\nHER2+: pale pink cells\nNormal: blue cells",
        "\ufeff# x\r\n\r\nHER2+ :pink tissue\r\nNormal:\tblue cells\r\nher2+: pale pink cells\r\n",
        "HER2+:\n- pink tissue\n- pale pink cells\n- pink tissue\n\nNormal:\nblue cells\n",
    ],
)
def test_prompts_are_read_as_people_type_them(tmp_path, text):
    (tmp_path / "p.txt").write_bytes(text.encode())
    assert list(prompts_in(str(tmp_path / "p.txt")).items()) == list(PROMPTS.items())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "no prompts"),
        ("A: pink\nblue cells", "Line 2, “blue cells”, names no class"),
        (": pink", "Line 1"),
        ("A:\nB: blue", "“A” has no description"),
        ("\n".join(f"{i}: pink" for i in range(101)), "100 classes"),
    ],
)
def test_bad_prompts_name_the_cause(text, message):
    with pytest.raises(ttis.InputError, match=message):
        parse_prompts(text)


def test_the_five_tasks_describe_each_class_several_times():
    tasks = [prompts_in(name.upper()) for name in TASKS]
    assert [len(task) for task in tasks] == [2, 2, 2, 3, 2]
    assert all(len(own) >= 3 for task in tasks for own in task.values())
    with pytest.raises(ttis.InputError, match="neither a file nor one of the tasks: lymph-node"):
        prompts_in("liver")


@needs_extra
def test_a_class_is_the_mean_direction_of_its_descriptions(clip):
    import transformers

    model, tokenizer = transformers.CLIPModel.from_pretrained(clip), word_tokenizer()

    def alone(text):
        pooled = model.text_model(torch.tensor([tokenizer(text).input_ids])).pooler_output
        return unit(model.text_projection(pooled)[0].detach().numpy())

    expected = [unit(sum(map(alone, own))) for own in PROMPTS.values()]
    vectors = text_vectors(PROMPTS, embedder(clip))
    np.testing.assert_allclose(vectors.vectors, expected, atol=1e-5)
    assert parse_prompts(as_text(vectors)) == PROMPTS


@needs_extra
def test_the_command_saves_vectors_and_needs_no_encoder_a_second_time(tmp_path, clip, monkeypatch):
    def encode(text, name):
        (tmp_path / "p.txt").write_text(text)
        arguments = ["prompts", tmp_path / "p.txt", "--encoder", clip, "--out", tmp_path / name]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return ttis.load_class_vectors(tmp_path / name)

    first = encode("A: pink\nB: blue", "a.vectors")
    assert (first.names, first.encoder, first.prompts) == (("A", "B"), "clip", ("pink", "blue"))
    monkeypatch.setattr("napari_ttis.encoding.encoder.has_extra", lambda: False)
    np.testing.assert_array_equal(encode("A: pink\nB: blue", "b.vectors").vectors, first.vectors)
    with pytest.raises(ttis.InputError, match="pip install"):
        encode("B: blue\nA: pink", "c.vectors")


@needs_extra
def test_what_cannot_be_encoded_is_refused(tiny, clip):
    for name in ("uni", tiny):
        with pytest.raises(ttis.InputError, match="encodes only images"):
            text_vectors(PROMPTS, embedder(name))
    with pytest.raises(ttis.InputError, match="has 17 tokens, but this encoder takes 16"):
        text_vectors({"A": ["pink " * 15]}, embedder(clip))


def test_a_colon_within_a_description_names_no_class():
    text = "A:\n- high N:C ratio\n- nuclei: large\nlow N:C ratio\nB:\nkeratin\nC: mucin"
    assert parse_prompts(text) == {
        "A": ["high N:C ratio", "nuclei: large", "low N:C ratio"],
        "B": ["keratin"],
        "C": ["mucin"],
    }


def test_a_class_after_a_heading_needs_no_space_after_its_colon():
    text = "LUAD:\nglands, at 1:2 to stroma\nLSCC:keratin, and a high N:C ratio"
    assert parse_prompts(text) == {
        "LUAD": ["glands, at 1:2 to stroma"],
        "LSCC": ["keratin, and a high N:C ratio"],
    }
