"""Generated speech in which the time of every sentence or word is known."""

import random
from functools import cache

import numpy as np

from omni_ascend.media.pauses import split_at_pauses
from omni_ascend.speech.cues import to_cues
from omni_ascend.speech.subtitles import Segment, join_text
from tests.support.samples import RATE, silence
from tests.support.voices import at_level, pink_noise, spoken

SPEECH_DBFS = -25
SENTENCES = {
    "en-us": (
        "Good morning.",
        "The train to the coast leaves at seven, so we should pack tonight.",
        "Did anybody remember to water the plants?",
        "Prices rose by 12 percent in 2019.",
        "Although the forecast promised sun, it rained through the whole afternoon, "
        "and the match was put off until the following week.",
        "She thought the strength of the bridge was enough.",
        "No, not yet.",
        "A very ordinary idea is usually easier to evaluate.",
        "Please send me the report before the meeting starts.",
        "We walked along the river until it grew dark.",
    ),
    "cmn": (
        "大家早上好。",
        "去海边的火车七点出发，所以我们今晚就要收拾行李。",
        "有人记得给花浇水吗？",
        "虽然预报说是晴天，可是整个下午都在下雨，比赛只好推迟到下个星期。",
        "还没有。",
        "请在会议开始之前把报告发给我。",
        "我们沿着河边一直走到天黑。",
        "这座桥比她想的结实得多。",
    ),
}
_spoken = cache(spoken)


def narration(voice, count, snr=None, seed=0):
    """Sentences at changing speeds, 0.25 to 1.5 s apart: the sound, and a `Segment` for each."""
    chance = random.Random(seed)
    texts = chance.choices(SENTENCES[voice], k=count)
    sounds = [_spoken(text, voice, chance.choice((145, 165, 190))) for text in texts]
    return _joined(texts, sounds, [chance.uniform(0.25, 1.5) for _ in texts], snr, seed)


def dictation(count, snr, seed=0):
    """As `narration`, with a `Segment` for each word. Only sentences have a pause between them."""
    chance, words, pauses = random.Random(seed), [], []
    for sentence in chance.choices(SENTENCES["en-us"], k=count):
        words += (own := sentence.split())
        pauses += [chance.uniform(0.3, 0.8), *[0] * (len(own) - 1)]
    return _joined(words, [_spoken(word, "en-us", 190) for word in words], pauses, snr, seed)


def cuts_inside(words, cuts):
    return sum(any(word.start + 0.02 < cut < word.end - 0.02 for word in words) for cut in cuts)


def cue_errors(samples, sentences):
    """How far the cues miss each sentence's start and end, given a faultless transcript."""
    pieces = list(split_at_pauses([samples]))
    segments = [Segment(one.start, one.end, _said_in(one, sentences)) for one in pieces]
    cues = to_cues(segments, [span for piece in pieces for span in piece.speech])
    # Each letter has the times of the cue that shows it.
    shown = iter([cue for cue in cues for _ in filter(str.isalnum, cue.text)])
    errors = []
    for sentence in sentences:
        own = [next(shown) for _ in filter(str.isalnum, sentence.text)]
        errors += [abs(own[0].start - sentence.start), abs(own[-1].end - sentence.end)]
    return errors


def _said_in(piece, sentences):
    """A sentence that the piece cuts is parted in proportion."""

    def place(sentence, time):
        share = (time - sentence.start) / (sentence.end - sentence.start)
        return round(len(sentence.text) * min(1, max(0, share)))

    return join_text(
        Segment(0, 0, one.text[place(one, piece.start) : place(one, piece.end)])
        for one in sentences
    )


def _joined(texts, sounds, pauses, snr, seed):
    parts, segments, length = [], [], 0
    for text, sound, pause in zip(texts, sounds, pauses, strict=True):
        parts += [gap := silence(pause), at_level(sound, SPEECH_DBFS)]
        length += len(gap) + len(sound)
        segments.append(Segment((length - len(sound)) / RATE, length / RATE, text))
    samples = np.concatenate(parts)
    if snr is not None:
        samples += pink_noise(length // RATE + 1, SPEECH_DBFS - snr, seed)[:length]
    return samples, segments
