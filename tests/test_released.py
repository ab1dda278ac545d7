"""What a release promised still holds. Add to the files in released/ with each release, and never change one."""

import asyncio
import dataclasses
import inspect
import json
import shutil
from pathlib import Path

import click
import pytest
import torch

import phrasebox
from phrasebox.cli.main import app
from phrasebox.datasets.formats import read_dataset
from phrasebox.loading import SHIPPED, fingerprint, open_graph_folder
from phrasebox.mcp.folder import Folder
from phrasebox.mcp.server import create_server
from phrasebox.mcp.tools import Tools
from phrasebox.review.project import open_project
from phrasebox.review.records import ClassBox, Decisions, Disagreement, KeptBox
from phrasebox.runtime import hub
from phrasebox.runtime.session import Compute
from phrasebox.scoring.few_shot.folder import open_taught
from phrasebox.server.app import create_app
from phrasebox.server.settings import ServerSettings
from phrasebox.teaching.memory import earlier_photos
from phrasebox.training.checkpoint import Checkpoint
from phrasebox.training.context_graph.fine_tuning import open_network
from phrasebox.upgrade import RETIRED_MODELS
from tests.support.drawn_parts import DISC, drawn, finds_exactly
from tests.support.helpers import CUP, EXAMPLES, overlap

RELEASED = Path(__file__).parent / "released"


def python_names(owner, path):
    if inspect.isfunction(owner) or dataclasses.is_dataclass(owner):
        for place, part in enumerate(inspect.signature(owner).parameters.values()):
            if part.name != "self" and not part.name.startswith("_"):
                yield f"{path}({part.name})" if part.kind == part.KEYWORD_ONLY else f"{path}({place}: {part.name})"
    yield path
    for name, member in vars(owner).items() if inspect.isclass(owner) else ():
        if not name.startswith("_"):
            yield from python_names(member, f"{path}.{name}")


def command_names(command, path):
    yield path
    yield from (
        f"{path} {flag}"
        for part in command.params
        if isinstance(part, click.Option)
        for flag in part.opts + part.secondary_opts
    )
    for name, inner in getattr(command, "commands", {}).items():
        yield from command_names(inner, f"{path} {name}")


def interface(model):
    settings = ServerSettings(label_studio="http://localhost", label_studio_token="unused")
    index = phrasebox.Index(RELEASED / "0.3/index", model, Compute(), immutable=True)
    paths = create_app(model, settings, index).openapi()["paths"]
    tools = asyncio.run(create_server(Tools(Folder(RELEASED), model, Compute())).list_tools())
    return {
        *(line for name in phrasebox.__all__ for line in python_names(getattr(phrasebox, name), name)),
        *command_names(app, "phrasebox"),
        *(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods),
        *(f"tool {tool.name}({name})" for tool in tools for name in tool.input_schema["properties"]),
    }


def test_every_released_name_argument_option_route_and_tool_is_kept(model):
    assert set((RELEASED / "interface.txt").read_text().splitlines()) - interface(model) == set()


def test_a_model_folder_of_version_1_grounds_and_can_be_fine_tuned(coffee):
    folder = RELEASED / "model-1"
    cup, _ = phrasebox.load(folder).ground(coffee, "a cup on a saucer", threshold=0).phrases
    assert overlap(cup.box, CUP) > 0.7
    assert open_network(open_graph_folder(folder)).architecture.width == 4


@pytest.mark.weights
def test_a_model_of_0_2_has_no_verification_head_and_checks_words_with_the_shipped_one(tmp_path):
    folder = shutil.copytree(RELEASED / "model-2", tmp_path / "model")
    shutil.copytree(SHIPPED / "graph/judges", folder / "judges", ignore=shutil.ignore_patterns("verification"))
    striped, wet = phrasebox.load(folder).ground(EXAMPLES / "cat.jpg", "a striped cat. a wet cat.").phrases
    assert (striped.presence > 0.8 > 0.5 > wet.presence, wet.unchecked) == (True, ())


def test_results_and_a_run_of_version_1_open_whole(cli, tmp_path):
    folder = shutil.copytree(RELEASED / "run-1", tmp_path / "run")
    expected = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    for name in ("results.jsonl", "results.csv"):  # The second is read from its run's journal.
        assert cli("convert", folder / name, "--out", tmp_path / "out.jsonl", "--overwrite").returncode == 0
        assert [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()] == expected


def test_tracks_of_version_1_open_whole():
    lines = list(map(json.loads, (RELEASED / "tracks-1.jsonl").read_text().splitlines()))
    frames = list(map(phrasebox.TrackedFrame.from_dict, lines))
    assert [frame.to_dict() for frame in frames] == lines
    assert [(one.box, one.track_id) for one in frames[1].grounding.phrases[0].instances] == [((24, 60, 56, 92), 1)]


@pytest.mark.parametrize("name", ["checkpoint-1.safetensors", "0.3/checkpoint.safetensors"])
def test_a_checkpoint_is_resumed(name):
    network = torch.nn.Linear(2, 1, bias=False)
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9)
    checkpoint = Checkpoint(RELEASED / name, {"seed": 0})
    assert checkpoint.restore(network, optimiser)
    assert (checkpoint.step, network.weight.tolist(), checkpoint.best["weight"].tolist()) == (1, [[1, 2]], [[1, 2]])
    assert optimiser.state[network.weight]["momentum_buffer"].tolist() == [[3, 4]]


def test_a_checkpoint_of_version_1_is_of_a_network_without_the_rescoring_head():
    network = torch.nn.Linear(2, 1, bias=False)
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9)
    plain, appraised = (
        Checkpoint(RELEASED / "checkpoint-1.safetensors", {"seed": 0, "architecture": {"appraised": is_appraised}})
        for is_appraised in (False, True)
    )
    assert plain.restore(network, optimiser)
    with pytest.raises(phrasebox.PhraseboxError, match="differs in architecture"):
        appraised.restore(network, optimiser)


def test_every_default_model_that_runs_have_stored_is_known():
    """When the shipped model changes, its fingerprint must join the retired ones, or those runs cannot be resumed."""
    assert [*RETIRED_MODELS, fingerprint("graph")] == ["e26f324ad6005011", "a76947b9803a1ded", "e09a454f4251f791"]


@pytest.mark.parametrize("part", ["", "judges/appraiser", "judges/census", "judges/relations"])
@pytest.mark.weights
def test_a_graph_or_a_head_of_another_encoder_is_refused(tmp_path, part):
    settings = shutil.copytree(SHIPPED / "graph", tmp_path / "model") / part / "model.json"
    settings.write_text(settings.read_text().replace("google/owlvit-base-patch32", "someone/else"))
    with pytest.raises(phrasebox.PhraseboxError, match="another encoder, someone/else"):
        phrasebox.load(tmp_path / "model")


@pytest.mark.parametrize("name", ["model-1", "taught-1"])
def test_a_folder_that_names_no_encoder_is_refused_once_phrasebox_has_another(monkeypatch, name):
    monkeypatch.setitem(hub._IN_USE, hub.REGIONS, "someone/else")
    with pytest.raises(phrasebox.PhraseboxError, match="another encoder, google/owlvit-base-patch32"):
        phrasebox.load(RELEASED / name)


def test_a_checkpoint_of_version_1_is_resumed_though_its_captions_now_read_differently():
    network = torch.nn.Linear(2, 1, bias=False)
    optimiser = torch.optim.SGD(network.parameters(), momentum=0.9)
    assert Checkpoint(RELEASED / "checkpoint-1.safetensors", {"seed": 0, "data": "other"}).restore(network, optimiser)
    with pytest.raises(phrasebox.PhraseboxError, match="differs in seed"):
        Checkpoint(RELEASED / "checkpoint-1.safetensors", {"seed": 1, "data": "other"}).restore(network, optimiser)


@pytest.fixture
def of_0_3(tmp_path):
    """A photo of a cup and a video of a cat, with what each job stored of them."""
    return shutil.copytree(RELEASED / "0.3", tmp_path / "0.3")


def test_results_and_a_run_of_0_3_open_whole_and_still_fit_their_photo_and_frame(cli, of_0_3):
    expected = [json.loads(line) for line in (of_0_3 / "results.jsonl").read_text().splitlines()]
    for name in ("results.jsonl", "results.csv"):
        out = of_0_3 / f"from-{name}.jsonl"
        assert "left out" not in cli("convert", of_0_3 / name, "--photos", of_0_3 / "photos", "--out", out).stderr
        assert [json.loads(line) for line in out.read_text().splitlines()] == expected


def test_an_export_of_0_3_is_known_as_ours_until_it_is_edited(cli, of_0_3):
    edited = shutil.copytree(of_0_3 / "yolo", of_0_3 / "edited")
    (edited / "labels/cup.txt").write_text("")
    command = ("convert", of_0_3 / "results.jsonl", "--photos", of_0_3 / "photos", "--format", "yolo", "--overwrite")
    assert [cli(*command, "--out", out).returncode for out in (of_0_3 / "yolo", edited)] == [0, 2]


def test_an_index_of_0_3_finds_its_frame_and_knows_its_video_again(cli, of_0_3, similarity):
    (hit,) = phrasebox.open_index(of_0_3 / "index", model=similarity).search(
        phrasebox.ObjectClass("cat"), threshold=0.1
    )
    assert (hit.video, hit.seconds) == ("cat.mp4", 0) and overlap(hit.grounding.phrases[0].box, (0, 0, 133, 100)) > 0.5
    assert "1 video, 0 new" in cli("index", of_0_3 / "photos", "--exclude", "*.jpg", "--out", of_0_3 / "index").stderr


def test_a_project_of_0_3_opens_whole(of_0_3):
    box, folder = (42, 4, 103, 76), of_0_3 / "project"
    with open_project(folder, folder) as project:
        cup, cat = project.classes.all()
        frame, photo = map(project.photos.checked_record, project.photos.ids())
        (example,) = project.given.examples()
        assert (example.box_xyxy, project.given.photo(example.digest).width) == (box, 150)
    assert (cup.name, cup.description, cup.threshold, cat.name) == ("cup", "mug", 0.4, "cat")
    assert (frame.name, frame.fault, photo.fault) == ("cat.mp4#t=0", None, None)
    assert frame.decisions.boxes == (KeptBox(cat.id, (0, 0, 130, 100), "accepted"),)
    dismissed, crowd = ClassBox(cat.id, (1, 2, 30, 40)), ClassBox(cup.id, (110, 10, 140, 40))
    assert photo.decisions == Decisions((KeptBox(cup.id, box, "drawn", True),), (dismissed,), True, 2, (crowd,))
    assert photo.disagreements == (Disagreement(cup.id, box, 0.6, cat.id),)
    assert [one.caption for one in read_dataset(folder, None).examples] == ["cat", "cup"]


@pytest.mark.weights
def test_a_taught_folder_of_0_3_detects_and_remembers_its_boxes():
    photo, boxes = drawn(99)
    assert finds_exactly(phrasebox.load(RELEASED / "0.3/taught").detect(photo).phrases[0], boxes[DISC])
    earlier = earlier_photos(open_taught(RELEASED / "0.3/taught"))
    assert [one.count(DISC) for one in (*earlier.present, *earlier.away)] == [3] * 6
