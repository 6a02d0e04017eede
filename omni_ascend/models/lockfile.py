"""The lock: which files make up the model, what each is for, and the bytes it must hold."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from omni_ascend.errors import MediaError, OmniError, UsageError
from omni_ascend.phrases import phrase
from omni_ascend.support.files import bundled, check_version, write_record
from omni_ascend.support.text_files import STRUCTURED, read_text
from omni_ascend.support.validation import FieldError, Name, validate

LOCK_VERSION = 1
_ROLES = ("llm", "audio", "vision", "speech")
# The download's own records live here, inside the model folder.
STATE_FOLDER = ".omni-ascend"
_FIX = "Correct it, or write a new lock with `omni-ascend lock`."
_Optional = Annotated[Name | None, BeforeValidator(lambda text: text or None)]


def _inside_path(text: str) -> str:
    path = PurePosixPath(text.replace("\\", "/"))
    if path.is_absolute() or ".." in path.parts or re.match("[A-Za-z]:|~", text):
        raise ValueError(phrase("is {text!r}, which leaves the model folder", text=text))
    if not path.parts or path.parts[0] == STATE_FOLDER or not text.isprintable():
        raise ValueError(phrase("is {text!r}, which cannot name a model file", text=text))
    return str(path)


def _matching(pattern: str, wanted: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text.lower()):
            raise ValueError(phrase("must be {wanted}", wanted=wanted))
        return text.lower()

    return AfterValidator(check)


@dataclass(frozen=True)
class LockedFile:
    path: Annotated[Name, AfterValidator(_inside_path)]
    # Read as text, since pydantic would take `true` for 1.
    size: Annotated[int, Field(ge=1, le=2**53 - 1), BeforeValidator(str)]
    sha256: Annotated[Name, _matching("[0-9a-f]{64}", "64 hexadecimal digits")]
    role: Annotated[
        Name, _matching("|".join(_ROLES), phrase("one of {roles}", roles=", ".join(_ROLES)))
    ]
    variant: _Optional = None
    commit: _Optional = None  # the hub's commit that last changed the file, where it names one


@dataclass(frozen=True)
class Repository:
    repo: Name
    revision: Name


@dataclass(frozen=True)
class Lock:
    hubs: Mapping[str, Repository]
    files: tuple[LockedFile, ...]

    @property
    def variants(self) -> list[str]:
        return [file.variant for file in self.files if file.variant]

    @property
    def companions(self) -> list[LockedFile]:
        """The files that every variant shares."""
        return [file for file in self.files if file.role != "llm"]

    def llm(self, variant: str) -> LockedFile:
        for file in self.files:
            if file.variant and file.variant.upper() == variant.strip().upper():
                return file
        raise UsageError(
            phrase("The lock has no variant {variant}.", variant=variant),
            phrase(
                "Choose one of {variants} with --variant, or pin what the hub has today with "
                "`omni-ascend lock`.",
                variants=", ".join(self.variants),
            ),
        )

    def select(self, variant: str, *, speech: bool = True) -> list[LockedFile]:
        shared = [file for file in self.companions if speech or file.role != "speech"]
        return [self.llm(variant), *shared]

    def variant_at(self, path: str) -> str | None:
        """The variant that a path names, pinned or not: variants share one naming pattern."""
        known = self.llm(self.variants[0])
        before, _, after = known.path.rpartition(self.variants[0])
        match = re.fullmatch(rf"{re.escape(before)}(\w+){re.escape(after)}", path)
        return match[1] if match else None


def load_lock(path: Path | None) -> Lock:
    """Read a lock that a person may have edited. None is the one shipped with the package."""
    path = path or bundled("models.lock")
    try:
        return _parse(_read(path))
    except (json.JSONDecodeError, RecursionError) as error:
        raise OmniError(
            phrase("The lock {path} is not valid JSON: {error}.", path=path, error=error), _FIX
        ) from error
    except (ValueError, FieldError) as error:
        raise OmniError(
            phrase("The lock {path} cannot be used: {error}", path=path, error=error), _FIX
        ) from error


def write_lock(lock: Lock, path: Path) -> None:
    # An edited lock may spell its version in ways that only `_read` understands.
    with suppress(MediaError, OSError, LookupError, TypeError, ValueError, RecursionError):
        if path.is_file():
            check_version(path, int(_read(path)["version"]), LOCK_VERSION, "lock")
    hubs = {name: asdict(repository) for name, repository in lock.hubs.items()}
    files = [{k: v for k, v in asdict(file).items() if v is not None} for file in lock.files]
    write_record(path, LOCK_VERSION, {"hubs": hubs, "files": files})


def parse_file(entry: Any, place: str = "") -> LockedFile:
    """Check one entry of a lock. Only the language model has variants."""
    file: LockedFile = validate(LockedFile, entry, place)
    if file.role == "llm" and not file.variant:
        raise FieldError(file.path, "has no variant.")
    return file if file.role == "llm" else replace(file, variant=None)


def _read(path: Path) -> Any:
    return json.loads(read_text(path, STRUCTURED), object_pairs_hook=_fields)


def _parse(record: Any) -> Lock:
    if not isinstance(record, dict) or "version" not in record:
        raise ValueError("it has no version field.")
    if record["version"] not in (LOCK_VERSION, str(LOCK_VERSION)):
        raise ValueError(
            phrase(
                "it has format {version!r} and this release reads {lock_version} (a newer format "
                "needs a newer omni-ascend).",
                version=record["version"],
                lock_version=LOCK_VERSION,
            )
        )
    listed = enumerate(validate(list, record.get("files"), "files"))
    files = tuple(dict.fromkeys(parse_file(entry, f"files[{at}]") for at, entry in listed))
    lock = Lock(validate(dict[str, Repository], record.get("hubs"), "hubs"), files)
    if not lock.variants:
        raise ValueError("no file has the role llm.")
    for names in ([file.path for file in files], [name.upper() for name in lock.variants]):
        for name in names:
            if names.count(name) > 1:
                raise ValueError(phrase("{name} has two entries that differ.", name=name))
    return lock


def _fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if repr(fields.setdefault(key.strip().lower(), value)) != repr(value):  # NaN != NaN
            raise ValueError(phrase("one object has two values for {key}.", key=key))
    return fields
