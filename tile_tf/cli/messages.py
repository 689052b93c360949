"""Translation of the library's messages for the terminal."""

import ast
import re
import shlex

_ARGUMENT = re.compile(r"`([a-z_.]+)(?:=([^`]+))?`")
_PARAMETERS = {
    "new_schema",
    "grid",
    "tiles",
    "out",
    "seed",
    "trials",
    "force",
    "warm_start",
    "data_dir",
    "arm",
    "control",
    "user",
    "pre_period",
    "split",
    "per",
    "outcomes",
    "pool_arms",
}


def translate_parameters(message: str) -> str:
    """Replaces the Python parameters in `message` by flags. `tile_tf.errors` has the syntax.

    For example, `roles.ignore=['a', 'b']` in backticks becomes `--ignore a,b`.
    """
    return _ARGUMENT.sub(_format_flag, message.replace("`rules=Rules()`", "--no-rules"))


def _format_flag(match: re.Match[str]) -> str:
    parameter, literal = match.groups()
    if parameter == "kinds":
        flag = "--kind"
    elif parameter in _PARAMETERS or parameter.startswith(("roles.", "rules.")):
        flag = "--" + parameter.rpartition(".")[2].replace("_", "-")
    else:
        return match[0]
    try:
        value = True if literal is None else ast.literal_eval(literal)
    except (ValueError, SyntaxError):
        return match[0]
    if value is True:
        return flag
    if isinstance(value, dict):
        return " ".join(f"{flag} {shlex.quote(f'{key}={entry}')}" for key, entry in value.items())
    text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
    return f"{flag} {shlex.quote(text)}"
