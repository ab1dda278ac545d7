"""A network that is cut into stages gives what it gives whole, and works on each photo once."""

import numpy as np
import pytest
from onnx import parser

from phrasebox.runtime.folder import ModelFolder, write_model_folder
from phrasebox.runtime.graphs import bind
from phrasebox.runtime.session import Compute, Session

# `twice` is read by both stages, `seen` is an output of the first alone, and a branch reads `mixed` from outside.
GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
network (float[R] photo, float[R] text, float[1] weight) => (float[R] seen, float[R] answer) {
    twice = Add(weight, weight)
    mixed = Mul(photo, twice)
    seen = Neg(mixed)
    best = ReduceMax(text)
    is_sure = Greater(best, twice)
    answer = If(is_sure) <
        then_branch = sure () => (float[R] sum) {sum = Add(mixed, text)},
        else_branch = unsure () => (float[R] product) {product = Mul(photo, text)}
    >
}
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PHRASEBOX_CACHE", str(tmp_path / "cache"))
    graph, weights = parser.parse_model(GRAPH).SerializeToString(), {"weight": np.float32([1.5])}
    write_model_folder(tmp_path, kind="test", name="test", settings={}, weights=weights, graph=graph, card="")
    return ModelFolder.open(tmp_path, "test")


def test_the_stages_give_the_whole_networks_outputs_also_from_the_cache(folder):
    for _ in range(2):
        run, photo = folder.runner(Compute(), ["photo"]), np.float32([1, 2])
        for text, answer in (([4, 5], [7, 11]), ([1, 2], [1, 4])):
            outputs = run(photo=photo, text=np.float32(text))
            assert {name: part.tolist() for name, part in outputs.items()} == {"seen": [-3, -6], "answer": answer}


def test_a_stage_for_the_text_alone_serves_every_photo(folder, monkeypatch):
    run, seen, session_run = folder.runner(Compute(), ["photo"], ["text"]), [], Session.run
    monkeypatch.setattr(
        Session, "run", lambda session, **inputs: seen.append(set(inputs)) or session_run(session, **inputs)
    )
    sure, unsure = np.float32([4]), np.float32([2])
    answers = [
        run(photo=np.float32([photo]), text=text)["answer"].item() for photo in (1, 5) for text in (sure, unsure)
    ]
    assert (answers, seen.count({"text"})) == ([7, 2, 19, 10], 2)


def test_a_photo_is_worked_on_once_and_never_taken_for_another(folder, monkeypatch):
    run, text, first_stages, session_run = folder.runner(Compute(), ["photo"]), np.float32([4]), [], Session.run

    def counted(session, **inputs):
        first_stages.append("text" not in inputs)
        return session_run(session, **inputs)

    monkeypatch.setattr(Session, "run", counted)
    for number in range(30):  # A freed array's address is soon used again.
        photo = np.float32([number])
        assert [run(photo=photo, text=text)["answer"].item() for _ in range(3)] == [3 * number + 4] * 3
    assert sum(first_stages) == 30


def test_weights_that_are_only_rearranged_are_bound_in_their_new_shape():
    model = parser.parse_model("""<ir_version: 8, opset_import: ["" : 17]>
        network (float[6] row, float[4, 2, 3] weight) => (float[4] products) {
            flat = Flatten(weight)
            columns = Transpose(flat)
            products = MatMul(row, columns)
        }""")
    row, weight = np.arange(6, dtype=np.float32), np.arange(24, dtype=np.float32).reshape(4, 2, 3)
    bind(model, {"weight": weight})
    assert [node.op_type for node in model.graph.node] == ["MatMul"]
    products = Session(model.SerializeToString(), Compute()).run(row=row)["products"]
    assert products.tolist() == (weight.reshape(4, 6) @ row).tolist()
