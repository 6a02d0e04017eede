import hashlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from omni_ascend.errors import OmniError, RefusedError, UsageError
from omni_ascend.models.download.progress import Progress
from omni_ascend.settings import Settings
from omni_ascend.speakers import models
from omni_ascend.speakers.grouping import who_spoke
from omni_ascend.speakers.listening import listen, reference_vector
from omni_ascend.speakers.models import DiarizationModels
from tests.support import samples
from tests.support.hub import FakeHub
from tests.support.speaker_models import HIGH, LOW, MIDDLE, hum, meeting, write_speaker_models


def loaded(folder):
    return DiarizationModels(Settings(folder, speaker_models=folder))


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    return loaded(write_speaker_models(tmp_path_factory.mktemp("models")))


@pytest.mark.parametrize("blocks", [1, 97])
def test_turns_run_through_the_seams_of_windows(tiny, blocks):
    spoken = [(0.5, 4, LOW), (5, 19, HIGH), (18.4, 24.5, MIDDLE), (25, 33, LOW)]
    steps = list(listen(np.array_split(meeting(*spoken), blocks), tiny))
    turns = who_spoke([one for step in steps for one in step.voiceprints], None, {}).turns
    assert [step.seconds for step in steps] == [9, 17, 25, 33]
    assert [turn.speaker for turn in turns] == list("ABCA")
    assert np.allclose([turn[:2] for turn in turns], [one[:2] for one in spoken], atol=0.05)


def test_two_people_whom_the_segmentation_takes_for_one_are_parted_at_the_pause(tiny):
    def as_one_voice(window):
        return tiny.activity(window).any(axis=1, keepdims=True)

    confused = SimpleNamespace(activity=as_one_voice, vector=tiny.vector)
    (step,) = listen([meeting((0, 2, LOW), (3, 6, HIGH), (7, 9, LOW))], confused)
    spans = [np.round(one.spans).tolist() for one in step.voiceprints]
    assert spans == [[[0, 2], [7, 9]], [[3, 6]]]


@pytest.mark.parametrize("length", [1, 400, 160_000, 160_001, 288_000])
def test_every_length_is_heard_to_its_end(tiny, length):
    *_, last = listen([hum(LOW, 18)[:length]], tiny)
    assert last.seconds == length / 16_000


@pytest.mark.parametrize("clip", [hum(LOW, 0.5), samples.silence(5), hum(LOW, 31)], ids=len)
def test_an_unusable_reference_is_refused_by_name(tiny, clip):
    with pytest.raises(RefusedError, match=r"^Anna"):
        reference_vector(clip, "Anna", tiny)


def test_a_missing_damaged_or_other_model_is_named(tmp_path):
    with pytest.raises(UsageError, match=r"has no segmentation\.onnx.*download --speakers"):
        loaded(tmp_path)
    with pytest.raises(OmniError, match=r"segmentation\.onnx does not give the seven classes"):
        list(listen([hum(LOW, 2)], loaded(write_speaker_models(tmp_path, classes=3))))
    (tmp_path / "campplus.onnx").write_text("<html>")
    with pytest.raises(OmniError, match=r"campplus\.onnx cannot be loaded"):
        loaded(tmp_path)


@pytest.mark.parametrize("name", ["modelscope", "huggingface"])
def test_each_model_comes_once_from_its_repository_and_only_as_pinned(
    name, home, tmp_path, monkeypatch
):
    write_speaker_models(tmp_path)
    files = {one.file.path: (tmp_path / one.short_name).read_bytes() for one in models.PINNED}
    pinned = [
        one._replace(
            file=replace(one.file, size=len(data), sha256=hashlib.sha256(data).hexdigest())
        )
        for one, data in zip(models.PINNED, files.values(), strict=True)
    ]
    monkeypatch.setattr(models, "PINNED", pinned)
    with FakeHub(files | {"model.onnx": files["model.onnx"][::-1]}) as hub:
        settings = Settings(home, hub=name, endpoint=hub.url)
        with pytest.raises(OmniError, match="--speaker-models"):
            models.fetch_unless_given(settings, Progress())
        assert not list(home.rglob("*.onnx"))
        hub.publish("model.onnx", files["model.onnx"])
        models.fetch_unless_given(settings, Progress())
        asked = [one.target for one in hub.seen]
        models.fetch_unless_given(settings, Progress())
        models.fetch_unless_given(replace(settings, speaker_models=tmp_path / "none"), Progress())
        assert len(hub.seen) == len(asked)
    for one in pinned:
        assert any(one.hubs[name].repo in target and one.file.path in target for target in asked)
    assert DiarizationModels(settings).vector(hum(LOW, 2)).shape == (192,)
