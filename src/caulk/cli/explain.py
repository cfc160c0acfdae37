"""`caulk explain`."""

from __future__ import annotations

import re
import sys

import click

from caulk.cli.common import shared_options
from caulk.core.errors import InputError, closest


@click.command("explain", params=shared_options("color", "debug"))
@click.argument("name", metavar="[RULE]", required=False)
@click.pass_context
def command(ctx: click.Context, name: str | None, color: str, debug: bool) -> int:
    """Explain a rule, with a wrong and a right example.

    RULE is the name in a finding's brackets, such as fit-on-test. Without it, all the rules are
    listed; with a check's name, such as overlap, that check's.
    """
    from caulk.core.rules import all_rules
    from caulk.render import rule_page, terminal

    ctx.ensure_object(dict)["debug"] = debug
    rules = all_rules()
    # People paste the whole of `error[fit-on-test]:`.
    wanted = re.sub(r".*\[|\].*", "", name or "").strip().lower().replace("_", "-")
    if name is None or wanted in rule_page.CHECKS:
        lines = rule_page.index_as_lines(wanted)
    elif wanted in rules:
        lines = rule_page.as_lines(rules[wanted])
    else:
        near = closest(wanted, rules)
        hint = f"did you mean {near!r}?" if near else "for the list, run: caulk explain"
        raise InputError(f"there is no rule named {name!r}", hint)
    terminal.write(lines, sys.stdout, color)
    return 0
