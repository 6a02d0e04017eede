"""Make a lock from what a hub lists today."""

import hashlib
from collections.abc import Iterator
from dataclasses import asdict, replace

import requests

from omni_ascend.errors import OmniError
from omni_ascend.models.download import network
from omni_ascend.models.download.hubs import Hub, ListedFile, open_hub
from omni_ascend.models.download.ranges import request_span
from omni_ascend.models.lockfile import Lock, LockedFile, parse_file
from omni_ascend.phrases import phrase
from omni_ascend.support.validation import FieldError

# Hubs list no digest for small files that are not in LFS, so those are read.
LARGEST_UNLISTED = 64 << 20


def pin(known: Lock, hub_name: str, endpoint: str | None, revision: str | None) -> Lock:
    """`known` gives the repositories, each file's role and the variants' naming pattern."""
    if revision:
        chosen = replace(known.hubs[hub_name], revision=revision)
        known = replace(known, hubs={**known.hubs, hub_name: chosen})
    hub = open_hub(hub_name, endpoint, known)
    listing = hub.listing()
    templates = {file.path: file for file in known.files if file.path in listing}
    for path in sorted(listing.keys() - templates.keys()):
        variant = known.variant_at(path)
        taken = {(file.variant or "").upper() for file in templates.values()}
        if variant and variant.upper() not in taken:
            templates[path] = LockedFile(path, 0, "", "llm", variant)
    files = [_pin_file(hub, file, listing[path]) for path, file in templates.items()]
    lock = Lock(known.hubs, tuple(sorted(files, key=lambda file: file.role != "llm")))
    if not lock.variants:
        raise OmniError(
            phrase(
                "{endpoint} lists no language model such as {path} in {repo}.",
                endpoint=network.host_of(hub.endpoint),
                path=known.llm(known.variants[0]).path,
                repo=known.hubs[hub_name].repo,
            ),
            "Check --hub, --endpoint and --revision. No lock was written.",
        )
    return lock


def differences(old: Lock, new: Lock) -> Iterator[tuple[str, LockedFile]]:
    """Each file that is new, changed or absent."""
    before = {file.path: file for file in old.files}
    for file in new.files:
        previous = before.pop(file.path, None)
        if not previous:
            yield "new", file
        elif (previous.size, previous.sha256) != (file.size, file.sha256):
            yield "changed", file
    for file in before.values():
        yield "absent", file


def _pin_file(hub: Hub, template: LockedFile, listed: ListedFile) -> LockedFile:
    file = replace(template, size=listed.size, commit=listed.commit)
    sha256 = listed.sha256
    if not sha256 and 0 < listed.size <= LARGEST_UNLISTED:
        sha256 = _read_digest(hub, file)
    try:
        return parse_file(asdict(file) | {"sha256": sha256 or ""}, file.path)
    except FieldError as error:
        raise OmniError(
            phrase("The hub's listing cannot be pinned: {error}", error=error),
            "Try another --hub or --endpoint.",
        ) from error


def _read_digest(hub: Hub, file: LockedFile) -> str | None:
    digest, count = hashlib.sha256(), 0
    with requests.Session() as session:
        for _, block in request_span(hub, session, file, (0, file.size), None).blocks():
            digest.update(block)
            if (count := count + len(block)) > file.size:
                break
    return digest.hexdigest() if count == file.size else None
