"""Write the command reference and the troubleshooting tables. A test fails if they are stale."""

import re
from pathlib import Path

import click

from omni_ascend.cli.main import cli
from omni_ascend.engine.diagnosis import RULES, diagnose
from omni_ascend.reasons import Reason
from omni_ascend.translation.catalogue import chinese

DOCS = Path(__file__).parents[1] / "docs"
INTRODUCTION = """\
# Commands

<!-- Written by scripts/write_docs.py from the command line's own help. -->

Results go to stdout and progress to stderr. The exit code is 0 for done, 1 for failed, 2 for wrong
usage and 130 for interrupted. `--debug` adds a traceback to an error. Most flags can also be set by
a variable or in `config.toml`: see [Settings](serve.md#settings).
"""
# The tables' own words. No command prints them, so they are not in the catalogue.
CHINESE_LABELS = {
    "In the log": "日志中的内容",
    "Cause": "原因",
    "Fix": "解决办法",
    "Reason": "名称",
    "Status": "状态码",
    "A retry can help": "重试可能有效",
    "Meaning": "含义",
    "yes": "是",
    "no": "否",
}
# What a user would search the page for: one line for each rule of the diagnosis table.
LOG_LINES = [
    "No space left on device",
    "ret is -8020",
    "Set visible device failed",
    "support for Ascend910 is not implemented",
    "aclrtMalloc failed",
    "key must be contiguous",
    "Can not find kernel",
    "GGML_ASSERT(dst->src[1] == nullptr)",
    "rtMemGetInfoEx execute failed",
    "ctx is NULL",
    "failed to initialize CANN:",
    "EE1001",
    "EZ9903",
    "CANN error",
    "Position encoding buffer overflow",
    "Token2Wav: initialization failed",
    "Token2Wav: model files not found",
    "Auto-detech ascend soc type failed",
    "Can't find CANN_INSTALL_DIR",
    "aclnn_recurrent_gated_delta_rule.h: No such file",
    "acl/acl.h: No such file",
    "cannot find -lopapi",
    "libascend_hal.so: cannot open shared object file",
    "libascendcl.so: cannot open shared object file",
    "error while loading shared libraries",
    "Illegal instruction",
    "Killed signal terminated program",
    "Thread creation failed",
    "std::bad_alloc",
    "No CMAKE_CXX_COMPILER could be found",
    "CUDA Toolkit not found",
    "unrecognized command-line option",
    "selected processor does not support",
    "unknown target 'llama-omni-server'",
    "unknown target 'llama-server'",
    "undefined reference to",
    "fatal error: NAME.h: No such file",
    "failed to bind or listen",
    "error: invalid argument",
    "failed to open GGUF file",
    "invalid magic characters",
    "integrity check failed",
    "omni_init failed",
    "base64_error",
    "Segmentation fault",
    "Token2Wav: GPU init failed",
]


def sections(command, name, parent=None):
    context = click.Context(
        command, parent, name, terminal_width=100, help_option_names=["-h", "--help"]
    )
    title = context.command_path.removeprefix("omni-ascend ")
    yield f"## {title}\n\n```\n{command.get_help(context)}\n```\n"
    if isinstance(command, click.Group):
        for child in command.list_commands(context):
            yield from sections(command.get_command(context, child), child, context)


def table(header, rows):
    lines = [f"| {' | '.join(row)} |\n".replace("<", "\\<") for row in [header, *rows]]
    return "".join([lines[0], "|---" * len(header) + "|\n", *lines[1:]])


def in_english(text):
    return text


def in_chinese(text):
    translation = CHINESE_LABELS.get(text) or chinese().translate(text)
    if translation == text:
        raise SystemExit(f"Run scripts/update_translations.py, and translate: {text}")
    return translation


def diagnoses(say):
    examples = {diagnose(line): line for line in LOG_LINES}
    if missing := [rule.cause for rule in RULES if rule not in examples]:
        raise SystemExit(f"Add a line to LOG_LINES for: {' '.join(missing)}")
    rows = [[f"`{examples[rule]}`", say(rule.cause), say(rule.fix)] for rule in RULES]
    return table([say(title) for title in ("In the log", "Cause", "Fix")], rows)


def reasons(say):
    rows = [
        [f"`{each}`", str(each.status), say("yes" if each.retry_helps else "no"), say(each.meaning)]
        for each in Reason
    ]
    titles = ("Reason", "Status", "A retry can help", "Meaning")
    return table([say(title) for title in titles], rows)


def with_tables(page, say):
    tables = {"diagnoses": diagnoses(say), "reasons": reasons(say)}
    return re.sub(
        r"(?s)<!-- (\w+) -->\n.*?<!-- end -->",
        lambda marked: f"<!-- {marked[1]} -->\n{tables[marked[1]]}\n<!-- end -->",
        page.read_text(),
    )


def pages():
    english, translated = DOCS / "troubleshooting.md", DOCS / "troubleshooting.zh-CN.md"
    return {
        DOCS / "commands.md": "\n".join([INTRODUCTION, *sections(cli, "omni-ascend")]),
        english: with_tables(english, in_english),
        translated: with_tables(translated, in_chinese),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
