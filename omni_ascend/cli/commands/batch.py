import json
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import click

from omni_ascend.cli.options import match_option, server_options, typed_text
from omni_ascend.cli.output import note, say
from omni_ascend.errors import MediaError, UsageError
from omni_ascend.phrases import phrase


@click.command("batch", short_help="Ask many questions, or one about many files.")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=Path)
@click.option(
    "-p", "--prompt", callback=typed_text, help="The question about each file, or each in a folder."
)
@click.option(
    "-o",
    "--output",
    metavar="FILE",
    type=Path,
    help="A line of JSON for each case. Answers that it holds are kept. [default: stdout]",
)
@click.option("--schema", metavar="FILE|JSON", help="A JSON Schema that each answer must fit.")
@click.option("--system", callback=typed_text, help="For the cases that have no system prompt.")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=1024,
    show_default=True,
    help="Longest answer, for the cases that set none.",
)
@click.option("--detail", is_flag=True, help="Look at pictures closely, for small print.")
@match_option
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    help="Cases in progress at once. [default: enough to keep every engine busy]",
)
@server_options
def command(
    paths: tuple[Path, ...],
    prompt: str | None,
    output: Path | None,
    schema: str | None,
    system: str | None,
    url: str | None,
    api_key: str | None,
    **options: Any,
) -> None:
    """Answer the cases of a JSON Lines FILE, or ask one --prompt about each FILE.

    A case is such as {"name": "1", "prompt": "What is this?", "image": "1.jpg", "expected": "cat"}.
    If a run is interrupted, the same command goes on from where it stopped. Exits 1 if a case
    got no answer.
    """
    from omni_ascend.cli.destinations import check_destination
    from omni_ascend.cli.progress import job_display
    from omni_ascend.cli.scores import Score
    from omni_ascend.client.api import Client
    from omni_ascend.support.printable import printable

    output = None if output == Path("-") else output
    if output:
        check_destination(output, [*paths])
    cases, score, total = _cases(paths, prompt, output), Score(), 0

    with job_display(resumable=bool(output)) as display:

        def start(count: int) -> None:
            nonlocal total
            display.start("Answering", total := count)

        results = Client(url, api_key=api_key, on_wait=display.note_once).batch(
            cases,
            prompt=prompt or "",
            system=system or "",
            schema=None if schema is None else _read_schema(schema),
            output=output,
            on_start=start,
            **options,
        )
        with closing(results):
            for result in results:
                score.add(result)
                done = phrase("{count} of {total}", count=score.cases, total=total)
                display.advance_to(score.cases, done)
                if result.error:
                    name = printable(result.name)
                    display.warn(phrase("{name}: {error}", name=name, error=result.error))
                if not output:
                    with display.paused():
                        line = json.dumps(result.as_dict(), ensure_ascii=False)
                        click.echo(line.encode(errors="backslashreplace"))
    for line in score.lines():
        (say if output else note)(line)
    if score.failed:
        if output:
            note("The same command asks again for the cases that failed, and only for those.")
        raise click.exceptions.Exit(1)


def _cases(
    paths: Sequence[Path], prompt: str | None, output: Path | None
) -> Path | Iterator[dict[str, str]]:
    if len(paths) == 1 and not paths[0].is_dir() and (not prompt or paths[0].suffix == ".jsonl"):
        return Path("/dev/stdin") if paths[0] == Path("-") else paths[0]
    if not prompt:
        raise UsageError(
            "There is no question about these files.", "Add --prompt, or give one file of cases."
        )
    own = output and output.resolve()
    files = (file for path in paths for file in _files_in(path) if file.resolve() != own)
    return ({"name": click.format_filename(file), "file": str(file)} for file in files)


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*"))
        if not file.is_dir() and not any(part[0] == "." for part in file.relative_to(path).parts)
    ]
    if not found:
        raise MediaError(phrase("The folder {path} has no files.", path=path))
    return found


def _read_schema(given: str) -> Any:
    from omni_ascend.support.text_files import STRUCTURED, read_text

    text = given if given.lstrip().startswith("{") else read_text(Path(given), STRUCTURED)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(phrase("The schema is not valid JSON: {error}.", error=error)) from None
