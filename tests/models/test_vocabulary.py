import re

import gguf
import numpy as np
import pytest
from gguf.vocab import bytes_to_unicode

from omni_ascend.models.gguf_header import file_fault
from omni_ascend.models.vocabulary import load_vocabulary

MERGED = [b"he", b"ll", b"hell", b"hello", b" hello", b"12", "好".encode()[:2], b".\n"]


@pytest.fixture
def llm(tmp_path):
    letters = bytes_to_unicode()
    pieces = [bytes([byte]) for byte in range(256)] + MERGED
    writer = gguf.GGUFWriter(tmp_path / "llm.gguf", "qwen3")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("qwen2")
    words = ["".join(letters[byte] for byte in piece) for piece in pieces]
    writer.add_token_list([*words, "<|im_end|>", "[own]", "<tool_call>"])
    writer.add_token_types([1] * len(words) + [3, 4, 4])
    writer.add_tensor("weight", np.zeros((8, 8), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return tmp_path / "llm.gguf"


@pytest.mark.parametrize(
    ("text", "count"),
    [("hello hello", 2), ("12", 2), ("好", 2), ("a.\n", 2), ("hello<|im_end|>[own]", 3)],
)
def test_counts_follow_the_merges_and_the_models_splitting(llm, text, count):
    assert load_vocabulary(llm).count(text) == count


def test_the_files_own_controls_are_escaped(llm):
    assert load_vocabulary(llm).escape("[own] [other]") == "[\u200bown] [other]"


def test_a_character_belongs_to_all_of_its_tokens(llm):
    assert load_vocabulary(llm).token_ends("hello好 hello") == [5, 6, 6, 12]


def test_a_tool_tag_in_a_reply_is_one_token_if_the_file_has_it(llm):
    assert load_vocabulary(llm).token_ends("<tool_call>hello") == [11, 16]
    assert len(load_vocabulary(llm).token_ends("</tool_call>")) > 1


def test_a_huge_run_of_spaces_is_counted(llm):
    assert load_vocabulary(llm).count(" " * 1_500_000) == 1_500_000


def test_a_file_cut_anywhere_is_noticed(llm):
    assert file_fault(llm) is None
    whole = llm.read_bytes()
    for length in [*range(0, len(whole), 97), len(whole) - 1]:
        llm.write_bytes(whole[:length])
        expected = "(truncated|not a GGUF)" if length else "empty"
        assert re.search(rf"llm\.gguf is {expected}", file_fault(llm))
