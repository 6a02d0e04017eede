"""What the stand-in model can say, as lists of tokens. A token that comes again closes a loop.

Every token here is a byte or has three characters or more. The tokenizer never builds such a token
from a prompt, so prompts cost the same as on the simulator.
"""

import random
import re
from itertools import product

from omni_ascend.simulator.model.vocabulary import END


def words(sentence: str) -> list[str]:
    return re.findall(r" ?\S+", sentence)


def spelled(text: str) -> list[str]:
    return [f"<0x{byte:02X}>" for byte in text.encode()]


def invented_words(count: int) -> list[str]:
    """Sentences of twelve words, none of which comes twice."""
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvz", "aeiou")]
    chosen = random.Random(0).sample(list(product(syllables, repeat=2)), count)
    return [
        f" {first}{second}" + ("." if number % 12 == count % 12 else "")
        for number, (first, second) in enumerate(chosen, 1)
    ]


SENTENCE = words("Hello, this is the tiny stand-in model and every reply from it sounds alike.")
# At most seven words: in full duplex the engine interrupts after every ten tokens.
DUPLEX_SENTENCE = words("Yes, I am still here.")
# The engine neither counts nor speaks the token with this id. In the real vocabulary it is two
# newlines, which here would also be found in prompts.
UNCOUNTED_ID, UNCOUNTED = 271, "\n\n\n"
_REFRAIN = words(" Round we go once more.")
TOOL_CALL = [
    "<tool_call>",
    '\n{"name":',
    ' "get_time",',
    ' "arguments":',
    ' {"city":',
    ' "Xi\'an"}}',
]
TOOL_CALL += ["\n</tool_call>"]
_LONG = invented_words(1700)

# The character that asks for a reply, and that reply. No two replies continue a token differently.
TRIGGERED = {
    "zeros": ("❶", [" 0,", " 0,"]),
    "one-sentence": ("❷", [*_REFRAIN, _REFRAIN[0]]),
    "laughter": ("❸", ["哈哈哈", "哈哈哈"]),
    "question-marks": ("❹", spelled("??")),
    "nothing": ("❺", [END]),
    "leading-newlines": ("❻", ["\n" * 11, *SENTENCE, END]),
    "slashes": ("❼", spelled("//")),
    "silent-flood": ("❽", [UNCOUNTED, UNCOUNTED]),
    "400-words": ("❾", [*_LONG[-400:], END]),
    "1700-tokens": ("❿", [*_LONG, END]),
    "tool-call": ("➀", [*TOOL_CALL, END]),
}
# As the reply to every turn, these also take the place of the duplex sentence.
BROKEN = ("question-marks", "nothing", "silent-flood")
REPLIES = {
    "sentence": [*SENTENCE, END],
    "endless": [*SENTENCE, SENTENCE[0]],
    "split-character": [*SENTENCE[:9], *spelled("好"), END],
} | {name: reply for name, (_, reply) in TRIGGERED.items()}
