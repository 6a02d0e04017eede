"""The compiled gettext catalogue, which `scripts/update_translations.py` writes."""

import gettext
from functools import cache
from pathlib import Path

from omni_ascend.translation.filling import Translator

COMPILED = Path(__file__).with_name("zh_CN.mo")


class Catalogue(gettext.GNUTranslations):
    _catalog: dict[str, str]

    def messages(self) -> dict[str, str]:
        return {english: text for english, text in self._catalog.items() if english}


@cache
def chinese() -> Translator:
    with COMPILED.open("rb") as file:
        return Translator(Catalogue(file).messages())
