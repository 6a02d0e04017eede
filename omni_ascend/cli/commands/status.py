from typing import Any

import click

from omni_ascend.cli.options import server_options
from omni_ascend.cli.output import print_json, say
from omni_ascend.errors import LoadingError, OmniError, UnreachableError
from omni_ascend.phrases import phrase
from omni_ascend.protocol.waiting import Wait
from omni_ascend.settings import Settings, load_settings
from omni_ascend.translation import is_chinese, translate

_ANSWER_SECONDS = 10


@click.command("status")
@click.option("--json", "as_json", is_flag=True, help="Print the server's /status as it is.")
@server_options
def command(as_json: bool, **flags: Any) -> None:
    """Show the server's engines, who holds them and who waits. Exits 1 if none is running."""
    url, status = _fetch(load_settings(flags))
    if as_json:
        print_json(status)
        return
    marks = [word for word in ("simulated", "draining") if status[word]]
    click.echo(
        _listed(
            [
                phrase("{node} at {url}", node=status["node"], url=url),
                *marks,
                phrase("{queue} waiting", queue=status["queue"]),
            ]
        )
    )
    for warning in status["warnings"]:
        say(phrase("Warning: {warning}", warning=warning))
    slots = [engine for engine in status["engines"] if engine.get("kind") == "text"]
    for engine in status["engines"]:
        if engine not in slots:
            say("\n".join(_engine_lines(engine)))
    if slots:
        say("\n".join(_text_engine_lines(slots)))
    if waiting := status.get("waiting"):
        say("Waiting, in turn:")
        for place, each in enumerate(waiting, 1):
            say(
                phrase(
                    "  {place}. {caller}, {mode}, for {seconds} s",
                    place=place,
                    caller=each["caller"],
                    mode=each["mode"],
                    seconds=each["seconds"],
                )
            )
            if (why := each.get("why", "busy")) != "busy":
                say("     " + Wait(why, place, each.get("expected_seconds")).reason())


def _listed(facts: list[str]) -> str:
    return ("，" if is_chinese() else ", ").join(map(translate, facts))


def _fetch(settings: Settings) -> tuple[str, dict[str, Any]]:
    from omni_ascend.client.transports.choice import transport_of
    from omni_ascend.client.transports.server import Server
    from omni_ascend.settings.location import locate
    from omni_ascend.settings.serve_record import last_record, running_serve
    from omni_ascend.support.addresses import base_url

    running = running_serve(settings.home)
    if not settings.url and not running:
        last = last_record(settings.home)
        ending = (
            phrase(" The last one ended with: {error}", error=last.error)
            if last and last.error
            else ""
        )
        raise UnreachableError(
            phrase(
                "The server of the home folder {home} is not running.{ending}",
                home=settings.home,
                ending=ending,
            ),
            "Start it with `omni-ascend serve`, or name another with --url.",
        )
    if not settings.url and running and not running.url:
        raise LoadingError(
            phrase("The server (pid {pid}) is starting.", pid=running.pid), "Ask again shortly."
        )
    url, key = locate(settings)
    server = Server(base_url(url), key, _ANSWER_SECONDS)
    if (status := transport_of(server).status()) is None:
        raise OmniError(
            phrase("{url} is a bare engine, which has no status to show.", url=server.url)
        )
    return running.url if running and not settings.url else server.url, status


def _engine_lines(engine: dict[str, Any]) -> list[str]:
    facts = [
        f"pid {engine['pid'] or '-'}",
        phrase("{restarts} restarts", restarts=engine["restarts"]),
    ]
    if "reloads" in engine:  # older servers do not tell them apart
        facts.append(phrase("{reloads} reloads", reloads=engine["reloads"]))
    facts.append(engine["mode"])
    if engine["recipe"] == "B":
        facts.append("text before media (recipe B)")
    if hit_rate := (engine.get("cache") or {}).get("hit_rate"):
        facts.append(phrase("{hit_rate:.0%} of prompt tokens reused", hit_rate=hit_rate))
    holder = phrase(", held by {caller}", caller=engine["caller"]) if engine.get("caller") else ""
    lines = [
        phrase(
            "Engine {name}: {state} on {device}{holder}",
            name=engine["name"],
            state=engine["state"],
            device=engine["device"],
            holder=holder,
        )
    ]
    return [*lines, "  " + _listed(facts), *_findings(engine)]


def _text_engine_lines(slots: list[dict[str, Any]]) -> list[str]:
    first = slots[0]
    busy = [slot for slot in slots if slot["state"] == "busy"]
    state = "ready" if busy else first["state"]
    lines = [phrase("Text engine: {state} on {device}", state=state, device=first["device"])]
    if state == "ready":
        facts = [
            f"pid {first['pid']}",
            phrase("{restarts} restarts", restarts=first["restarts"]),
            phrase("{busy} of {slots} slots busy", busy=len(busy), slots=len(slots)),
        ]
        lines.append("  " + _listed(facts))
    elif state != "asleep":
        lines.append("  Its turns go to the omni engine.")
    return lines + _findings(first)


def _findings(engine: dict[str, Any]) -> list[str]:
    lines = []
    if placement := engine["placement"]:
        lines.append("  " + _listed([f"{part}: {translate(at)}" for part, at in placement.items()]))
    lines += [phrase("  Warning: {warning}", warning=warning) for warning in engine["warnings"]]
    if error := engine["last_error"]:
        lines.append(phrase("  Last error: {message}", message=error["message"]))
    return lines
