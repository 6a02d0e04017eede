"""Asking either kind of engine to behave as the real model sometimes does."""

import random
from dataclasses import replace

from omni_ascend.simulator.model.vocabulary import WORDS
from scripts.stand_in.replies import SENTENCE, TOOL_CALL, TRIGGERED
from tests.support.engines import make_stand_in

_PAST_ANY_LIMIT = 10000


def _words(count):
    """Text that takes the simulator one token for each word."""
    choices = [word for word in WORDS if word.startswith(" ") and word[1:].isalpha()]
    return "".join(random.Random(0).choices(choices, k=count))


_RULES = {
    "zeros": {"say": " 0,", "repeat": _PAST_ANY_LIMIT},
    "one-sentence": {"say": " Round we go once more.", "repeat": _PAST_ANY_LIMIT // 10},
    "laughter": {"say": "哈", "repeat": _PAST_ANY_LIMIT},
    "question-marks": {"say": "?", "repeat": _PAST_ANY_LIMIT},
    "nothing": {"say": ""},
    "leading-newlines": {"say": "\n" * 11 + "".join(SENTENCE)},
    "slashes": {"say": "/", "repeat": _PAST_ANY_LIMIT},
    "silent-flood": {"then": "flood"},
    "400-words": {"say": _words(400)},
    "1700-tokens": {"say": _words(1700)},
    "tool-call": {"say": "".join(TOOL_CALL)},
}
RULES = [_RULES[name] | {"when": trigger, "bare": True} for name, (trigger, _) in TRIGGERED.items()]

# For each of the simulator's faults, how make_stand_in.py is asked for the same.
_BROKEN_WEIGHTS = {
    "says-question-marks": ["--reply", "question-marks"],
    "says-nothing": ["--reply", "nothing"],
    "floods-newlines": ["--reply", "silent-flood"],
    "long-clips-degenerate": ["--long-clips-degenerate"],
}


def ask_for(server, behaviour):
    """The user's text that draws a behaviour from a `Served` or a `BareEngine`.

    It replaces the simulator's script. The stand-in weights heed the text anywhere in a session,
    history included, so ask for one behaviour in a session and leave it out of later ones.
    """
    server.script(*RULES)
    trigger, _ = TRIGGERED[behaviour]
    return f"Please answer {trigger}"


def with_broken_weights(kind, folder, fault):
    """An `EngineKind` that has `fault` from its start, and the environment to start it with."""
    arguments = _BROKEN_WEIGHTS[fault]
    if not kind.real:
        return kind, {"OMNI_SIMULATOR_FAULT": fault}
    models = make_stand_in(folder / fault, "--link-to", kind.model_folder, *arguments)
    return replace(kind, model_folder=models), {}
