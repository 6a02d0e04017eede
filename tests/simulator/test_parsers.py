import base64
import io

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from omni_ascend.simulator.api.fields import decode_base64, parse_json
from omni_ascend.simulator.api.messages import InputMessage, RefusalError
from omni_ascend.simulator.model import vocabulary
from omni_ascend.simulator.model.audio import float_wav, hear
from omni_ascend.simulator.model.images import SeenPicture, see
from tests.support.wire import picture, tone

pieces = st.sampled_from([*vocabulary.WORDS, *vocabulary.CONTROL_TOKENS]) | st.text(max_size=3)
texts = st.lists(pieces, max_size=8).map("".join)
KEYS = """messages content type text image image_url url audio data role tts enabled generation
    max_new_tokens max_slice_nums hints frames video"""
words = st.sampled_from(KEYS.split())
json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(words, inner, max_size=4),
)


def fewest(data):
    words = [word.encode() for word in vocabulary.WORDS]
    costs = [0]
    for end in range(1, len(data) + 1):
        lengths = [len(word) for word in words if data[:end].endswith(word)]
        costs.append(1 + min(costs[end - length] for length in [1, *lengths]))
    return costs[-1]


@given(texts)
def test_a_reply_is_split_into_the_fewest_tokens(text):
    tokens = vocabulary.reply_tokens(text)
    assert b"".join(tokens) == text.encode()
    assert len(tokens) == fewest(text.encode())


@given(texts)
def test_a_prompt_is_kept_whole_up_to_a_nul(text):
    assert b"".join(vocabulary.prompt_tokens(text.encode())).decode() == text.partition("\0")[0]


def test_the_llama_tokenizer_can_reach_only_the_stand_ins_one_word():
    assert [word for word in vocabulary.WORDS if len(word) < 3 or " I" in word] == [" I"]


@given(st.binary())
def test_base64_in_either_alphabet_with_or_without_padding(data):
    assert decode_base64(base64.b64encode(data).decode()) == data
    assert decode_base64(base64.urlsafe_b64encode(data).decode().rstrip("=")) == data


@pytest.mark.parametrize("data", [b"", b'{"a":NaN}', b'{"a":1e999}', b'"\\ud800"', b'"\xff"'])
def test_json_that_the_engine_refuses(data):
    with pytest.raises(ValueError):
        parse_json(data)


@given(json_values)
def test_any_input_is_read_or_refused_by_name(body):
    try:
        assert type(InputMessage({"type": "input.append", "input": body}).max_new_tokens) is int
    except RefusalError as refusal:
        assert str(refusal) == "invalid_input"


@given(st.integers(80, 4000), st.sampled_from([11025, 16000, 24000]), st.sampled_from([1, 2]))
def test_a_tone_is_named_to_the_hertz(hertz, rate, channels):
    file = io.BytesIO()
    samples = tone(0.2, hertz, rate)[:, None].repeat(channels, axis=1)
    soundfile.write(file, samples, rate, format="WAVEX")
    clip = hear(file.getvalue())
    assert (clip.hertz, clip.samples) == (hertz, 3200)


@given(st.sampled_from(["JPEG", "PNG", "GIF", "BMP"]), st.integers(1, 300), st.integers(1, 300))
def test_an_images_size_is_read_from_its_header(kind, width, height):
    assert see(picture(width, height, kind)) == SeenPicture(width, height)


@given(st.data())
def test_damaged_media_is_read_or_refused(data):
    whole = bytearray(data.draw(st.sampled_from([float_wav(tone(0.01).tobytes()), picture(8, 8)])))
    whole[data.draw(st.integers(0, 60))] = data.draw(st.integers(0, 255))
    damaged = bytes(whole[: data.draw(st.integers(0, len(whole)))])
    clip, image = hear(damaged), see(damaged)
    assert clip is None or clip.positions > 0
    assert image is None or image.width > 0
