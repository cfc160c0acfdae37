"""The step behind action.yml. Its inputs arrive in the environment, and no shell reads them."""

import importlib.util
import os
import shlex
import subprocess
import sys

SOURCE = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
STATUSES = {0: "pass", 1: "fail", 3: "incomplete"}
BAD_INPUT = 2


def complain(message):
    escaped = message.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")
    print(f"::error title=caulk::{escaped}", flush=True)
    return BAD_INPUT


def split(line):
    """The words of `line`, which may be continued over several lines as in a shell."""
    return shlex.split(line.replace("\r\n", "\n").replace("\\\n", " "))


def run():
    if sys.version_info < (3, 11):  # noqa: UP036
        return complain("caulk needs Python 3.11 or later; set the python input")
    try:
        arguments = split(os.environ.get("CAULK_ARGS", ""))
    except ValueError as error:
        return complain(f"cannot read the args input: {error}")
    if arguments[:1] == ["caulk"]:
        del arguments[0]
    if not arguments:
        return complain(
            "the args input is empty; give a command, such as: run train.py, or: exec make"
        )
    install = os.environ.get("CAULK_INSTALL", "true").lower()
    if install not in ("true", "false"):
        return complain(f"the install input must be true or false, not {install!r}")
    if importlib.util.find_spec("caulk") is None:
        if install == "false":
            return complain(f"caulk is not installed for {sys.executable}")
        if subprocess.call([sys.executable, "-m", "pip", "install", "--quiet", SOURCE]):
            return complain("caulk could not be installed; pip's message is above")
    environment = {**os.environ, "GITHUB_ACTIONS": "true"}
    code = subprocess.call([sys.executable, "-m", "caulk", *arguments], env=environment)
    if code not in STATUSES:
        complain(f"caulk could not do the check (exit code {code}); its message is above")
    return code


def main():
    code = run()
    if os.environ.get("GITHUB_OUTPUT"):
        with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as outputs:
            outputs.write(f"status={STATUSES.get(code, 'error')}\nexit-code={code}\n")
    return code


if __name__ == "__main__":
    sys.exit(main())
