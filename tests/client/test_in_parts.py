import asyncio
import json
import re

import pytest
import soundfile

from omni_ascend import AsyncClient, Audio, Client, Document, MediaError, RefusedError, Video
from tests.support import pdfs, samples
from tests.support.environment import free_port, run_cli
from tests.support.serving import start_serve

PARAGRAPHS = [f"Mark{number}." + " And so it goes on." * 12 for number in range(60)]
TEXT = "\n\n".join(PARAGRAPHS)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    home = tmp_path_factory.mktemp("parts")
    with start_serve(home, "--context", 2048, "--max-audio-seconds", 45) as served:
        yield served


@pytest.fixture
def served(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small.script({"say": "Noted."})
    earlier = len(small.journal())
    small.prompts = lambda: [entry["prompt"] for entry in small.journal()[earlier:]]
    return small


def test_every_paragraph_reaches_the_model_once_and_whole_with_its_lines(served):
    result = run_cli("chat", "Summarise", "--in-parts", "--json", "--url", served.url, input=TEXT)
    reply, (*parts, last) = json.loads(result.stdout), served.prompts()
    assert (reply["parts"], reply["rounds"]) == (len(parts), 2)
    assert f"from {len(parts)} parts" in result.stderr
    assert all(sum(paragraph in prompt for prompt in parts) == 1 for paragraph in PARAGRAPHS)
    for prompt in parts:
        marks = [int(number) for number in re.findall(r"Mark(\d+)", prompt)]
        label = f"[text, lines {2 * marks[0] + 1}-{2 * marks[-1] + 1}]"
        assert label in prompt and "Request: Summarise" in prompt
        assert f"{label}\n[simulated] Noted." in last


def test_a_refusal_for_length_names_the_flag(served):
    result = run_cli("chat", "Summarise", "--url", served.url, input=TEXT)
    assert result.returncode == 1 and "add --in-parts" in result.stderr


def test_long_answers_take_more_rounds_and_a_cut_one_is_named(served):
    served.script({"when": "Mark0", "say": " ".join(map(str, range(300)))}, {"say": PARAGRAPHS[1]})
    told = []
    reply = Client(served.url).chat_in_parts(
        "Why?", TEXT * 2, on_part=lambda *one: told.append(one)
    )
    assert reply.rounds == told[-1][0] + 1 > 2
    assert reply.parts == sum(round == 1 for round, _, _ in told)
    assert re.match(r"text, lines 1-\d+: .* cut short", reply.warnings[0].message)
    assert re.search(r"\[text, lines 1-\d+\].*-237\]", served.prompts()[-1], re.DOTALL)


def test_what_fits_is_asked_once(served):
    async def ask():
        return await AsyncClient(served.url).chat_in_parts("Why?", "Because.")

    reply = asyncio.run(ask())
    (prompt,) = served.prompts()
    assert (reply.parts, reply.rounds) == (1, 1)
    assert "Because.\n\nWhy?" in prompt


def test_chosen_pages_keep_their_numbers(served):
    pdf = pdfs.pdf(*(pdfs.words(f"Leaf{number} is here.") for number in range(1, 61)))
    reply = Client(served.url).chat_in_parts("Why?", Document(pdf, pages="3-", name="a.pdf"))
    found = re.findall(r"\[a.pdf, page (\d+)\]\nLeaf(\d+)", "".join(served.prompts()))
    assert found == [(str(number),) * 2 for number in range(3, 61)]
    assert reply.parts > 1


def spans(prompts):
    labels = (re.search(r", 0:(\d+):(\d+)-0:(\d+):(\d+)\]", prompt) for prompt in prompts)
    return [
        (int(a) * 60 + int(b), int(c) * 60 + int(d)) for a, b, c, d in (m.groups() for m in labels)
    ]


def test_a_recording_is_cut_at_pauses_and_halved_where_the_server_refuses(served):
    soundfile.write("a.wav", samples.with_pauses([19.4] * 5), 16_000)
    reply = Client(served.url).chat_in_parts("Who?", Audio("a.wav"))
    found = spans(served.prompts()[:-1])
    assert reply.parts == len(found) >= 3
    assert [start for start, _ in found] == [0] + [end for _, end in found[:-1]]
    assert found[-1][1] in (99, 100) and all(end % 20 in (0, 19) for _, end in found)


def test_a_range_of_a_video_keeps_its_own_times(served):
    video = Video(samples.video_bytes(60, fps=1), start=10, end=50, fps=0.5)
    Client(served.url).chat_in_parts("What?", video)
    parts = served.prompts()[:-1]
    assert (spans(parts)[0][0], spans(parts)[-1][1]) == (10, 50)
    assert sum(prompt.count("[image]") for prompt in parts) == 20


def test_an_interrupted_run_goes_on_and_other_content_gets_no_old_answer(served, tmp_path):
    def stop_at_third(*_, seen=[]):  # noqa: B006
        seen.append(1)
        if len(seen) == 3:
            raise KeyboardInterrupt

    def ask(text, **options):
        (tmp_path / "a.txt").write_text(text)
        client = Client(served.url)
        return client.chat_in_parts("Why?", Document("a.txt"), resume_folder="kept", **options)

    with pytest.raises(KeyboardInterrupt):
        ask(TEXT, on_part=stop_at_third)
    served.script({"say": "Anew."})
    ask(TEXT.replace("Mark0", "Bark0"))
    answers = re.findall(r"Noted|Anew", served.prompts()[-1])
    assert (answers[:3], answers[-1]) == (["Anew", "Noted", "Noted"], "Anew")
    assert not list((tmp_path / "kept").iterdir())


def test_bad_input_is_named_before_any_work(served):
    with pytest.raises(MediaError, match=r"gone\.pdf"):
        Client(f"127.0.0.1:{free_port()}").chat_in_parts("Why?", TEXT, Document("gone.pdf"))
    with pytest.raises(RefusedError, match="leave no room"):
        Client(served.url).chat_in_parts(TEXT, "Why?")
    assert not served.prompts()
