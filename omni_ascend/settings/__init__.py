"""What a user can set, by flag, `OMNI_ASCEND_*` variable or `config.toml`."""

from omni_ascend.settings.schema import Settings, Spec, specs
from omni_ascend.settings.sources import load_settings

__all__ = ["Settings", "Spec", "load_settings", "specs"]
