"""What programs rely on in the package and its commands, and what breaks them.

At a release, `python tests/released/surface.py` prints the snapshot to commit beside the others.
"""

import inspect
import json
import re
import typing

import click

import omni_ascend
from omni_ascend.cli.main import cli

_PROTOCOLS = {"__init__", "__enter__", "__exit__", "__iter__", "__next__", "__len__", "__str__"}
# Their constructors take objects that the package does not export.
_MADE_BY_CLIENT = {"Conversation", "Talk"}


def describe():
    exports = {name: _export(getattr(omni_ascend, name)) for name in omni_ascend.__all__}
    return exports | dict(_commands(click.Context(cli, info_name="omni-ascend")))


def breaks(released, today):
    """Both map an owner to its members, and a member to the facts that must stay true of it."""
    for owner, members in released.items():
        if owner not in today:
            yield f"{owner} is gone"
            continue
        for name, facts in members.items():
            if name not in today[owner]:
                yield f"{owner}: {name} is gone"
            elif lost := sorted(set(facts) - {"needed", *today[owner][name]}):
                yield f"{owner}: {name} no longer holds: {', '.join(lost)}"
        for name, facts in today[owner].items():
            is_old = name in members  # had it been optional, the loop above says so
            in_new_method = "(" in name and name.partition("(")[0] not in members
            if "needed" in facts and not is_old and not in_new_method:
                yield f"{owner}: {name} is newly required"


def describe_class(kind):
    members = {}
    for base in reversed(kind.__mro__):
        if base.__name__ in omni_ascend.__all__ or base is Exception:
            members[f"is a {base.__name__}"] = []
        if base is kind or base.__module__.startswith("omni_ascend"):
            assigned = re.findall(
                r"\bself\.([a-z]\w*)(?=(?:: [^=\n]+|, [\w., ]+)? = )", _source(base)
            )
            for name in [*inspect.get_annotations(base), *assigned, *vars(base)]:
                if not name.startswith("_") or name in _PROTOCOLS:
                    members |= _member(name, getattr(kind, name, None))
    if kind.__name__ in _MADE_BY_CLIENT:
        return {name: facts for name, facts in members.items() if "__init__" not in name}
    return members


def _source(kind):
    try:
        return inspect.getsource(kind)
    except OSError:  # a class that was made at run time
        return ""


def _export(value):
    if inspect.isclass(value):
        return describe_class(value)
    return _member("call", value) if callable(value) else {}


def _member(name, value):
    if not inspect.isroutine(value):
        return {name: ["value", *([f"is {value!r}"] if name == "reason" and value else [])]}
    members = {name: ["method"]}
    parameters = inspect.signature(value).parameters.values()
    for place, each in enumerate(each for each in parameters if each.name != "self"):
        if each.kind is each.VAR_POSITIONAL:
            members[f"{name}(*)"] = [f"position {place}"]
        elif each.kind is each.VAR_KEYWORD:
            keys = _unpacked_keys(each.annotation) or ["**"]
            members |= {f"{name}({key})": ["optional", "keyword"] for key in keys}
        else:
            members[f"{name}({each.name})"] = _parameter(each, place)
    return members


def _unpacked_keys(annotation):
    options = typing.get_args(annotation)
    return list(options[0].__annotations__) if options and hasattr(options[0], "__total__") else []


def _parameter(parameter, place):
    facts = ["needed" if parameter.default is parameter.empty else "optional"]
    if isinstance(parameter.default, str | int | float | tuple):
        facts.append(f"default {parameter.default!r}")
    if parameter.kind is not parameter.KEYWORD_ONLY:
        facts.append(f"position {place}")
    if parameter.kind is not parameter.POSITIONAL_ONLY:
        facts.append("keyword")
    return facts


def describe_command(command):
    members = {}
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for each in command.params:
        facts = ["needed" if each.required else "optional"]
        facts.append("switch" if getattr(each, "is_flag", False) else f"takes {each.nargs}")
        if each.multiple:
            facts.append("repeats")
        facts += [f"choice {choice}" for choice in getattr(each.type, "choices", ())]
        if each in arguments:
            members[f"argument {arguments.index(each) + 1}"] = facts
        else:
            members |= dict.fromkeys([*each.opts, *each.secondary_opts], facts)
    return members


def _commands(context):
    command = context.command
    yield context.command_path, describe_command(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from _commands(click.Context(command.get_command(context, name), context, name))


if __name__ == "__main__":
    owners = [
        f" {json.dumps(owner)}: {{\n"
        + ",\n".join(
            f"  {json.dumps(name)}: {json.dumps(facts)}" for name, facts in members.items()
        )
        + "\n }"
        for owner, members in describe().items()
    ]
    click.echo("{\n" + ",\n".join(owners) + "\n}")
