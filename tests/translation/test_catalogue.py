"""The catalogue is whole. `scripts/update_translations.py` mends what fails here."""

import io

from omni_ascend.doctor.checks import _CHECKS
from omni_ascend.engine.states import PUBLIC_NAMES
from omni_ascend.translation.catalogue import COMPILED, Catalogue, chinese
from omni_ascend.translation.templates import PLACEHOLDER


def messages_in(compiled):
    return Catalogue(io.BytesIO(compiled)).messages()


def test_nothing_is_missing_or_stale(updater):
    translated = updater.translations(updater.read_catalogue())
    assert updater.faults(updater.source_messages(), translated) == []


def test_the_compiled_catalogue_is_current(updater):
    current = updater.compiled(updater.read_catalogue())
    assert messages_in(COMPILED.read_bytes()) == messages_in(current)


def test_no_message_is_taken_for_another():
    def filled(text, names):
        return PLACEHOLDER.sub(lambda found: str(11 + names.index(found[1])), text)

    for english, translation in messages_in(COMPILED.read_bytes()).items():
        names = [name for name, _ in PLACEHOLDER.findall(english)]
        result = chinese().translate(filled(english, names))
        assert result.rstrip("。") == filled(translation, names).rstrip("。"), english


def test_the_single_words_of_doctor_and_status_are_known():
    words = [*_CHECKS, *PUBLIC_NAMES.values()]
    assert [word for word in words if chinese().translate(word) == word] == []


def test_every_message_with_a_value_keeps_its_template(updater):
    translated = updater.translations(updater.read_catalogue())
    assert updater.f_strings(updater.printed_sources(), translated) == []
