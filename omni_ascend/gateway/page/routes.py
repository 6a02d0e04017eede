"""Serve the page's files, under a policy that lets them reach this server and nothing else."""

import base64
import hashlib
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from aiohttp import web

from omni_ascend.gateway.page.markdown import blocks_of
from omni_ascend.gateway.state import visit_of
from omni_ascend.gateway.transport.access import MARKDOWN_PATH, STATIC_PREFIX
from omni_ascend.gateway.transport.request_body import read_json
from omni_ascend.reasons import Reason

_LONGEST_MARKDOWN = 65_536
_FOLDER = Path(__file__).with_name("static")
# Not left to `mimetypes`, which reads the host's tables: a module of the wrong type does not run.
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}


def _inline_script_digests() -> str:
    scripts = re.findall(rb"<script>(.*?)</script>", (_FOLDER / "index.html").read_bytes(), re.S)
    digests = (base64.b64encode(hashlib.sha256(script).digest()).decode() for script in scripts)
    return " ".join(f"'sha256-{digest}'" for digest in digests)


_POLICY = (
    "default-src 'none'",
    f"script-src 'self' {_inline_script_digests()}",
    "style-src 'self'",
    "connect-src 'self'",
    "img-src 'self' blob:",
    "media-src blob:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
)
_HEADERS: Mapping[str, str] = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    # Asked for again each time, so that an upgrade never mixes old and new modules.
    "Cache-Control": "no-cache",
}


def routes() -> list[web.RouteDef]:
    files = (file for file in _FOLDER.rglob("*") if file.suffix in _TYPES)
    return [*(_route(file) for file in files), web.post(MARKDOWN_PATH, _markdown)]


async def _markdown(request: web.Request) -> web.Response:
    fields = await read_json(request)
    if len(text := fields.text("text")) > _LONGEST_MARKDOWN:
        problem = f"has more than {_LONGEST_MARKDOWN} characters."
        raise fields.refuse("text", problem, reason=Reason.STRING_ABOVE_MAX_LENGTH)
    blocks = await visit_of(request).decode(partial(blocks_of, text))
    return web.json_response({"blocks": blocks})


def _route(file: Path) -> web.RouteDef:
    name = file.relative_to(_FOLDER).as_posix()
    headers = {**_HEADERS, "Content-Type": f"{_TYPES[file.suffix]}; charset=utf-8"}

    async def serve(_: web.Request) -> web.FileResponse:
        return web.FileResponse(file, headers=headers)

    return web.get("/" if name == "index.html" else STATIC_PREFIX + name, serve)
