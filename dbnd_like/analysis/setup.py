"""Top-level statements that set a library's global state, such as `np.random.seed(SEED)`. No function names them."""

from __future__ import annotations

import re

_SETTERS = (
    rb"seed|manual_seed|set_seed|set_option|set_config|set_printoptions|seterr|setlocale|set_theme|set_style"
    rb"|style\.use|rcParams|options\.|getcontext|Config\."
)
_STATEMENT = rb"(?m)^(?:\w+\.)*(?:%s)[\w.]*\s*[.(\[=]" % _SETTERS


def setup_statements(file: str) -> list[tuple[str, list[str]]]:
    """Each such statement of a module, without its layout, and the names in it."""
    try:
        with open(file, "rb") as stream:
            source = stream.read()
        lines = {source.count(b"\n", 0, found.start()) + 1 for found in re.finditer(_STATEMENT, source)}
        if not lines:
            return []
        import ast

        statements = [one for one in ast.parse(source).body if one.lineno in lines]
    except (OSError, SyntaxError, ValueError):
        return []
    return [
        (ast.unparse(one), [node.id for node in ast.walk(one) if isinstance(node, ast.Name)])
        for one in statements
        if isinstance(one, ast.Expr) or (isinstance(one, ast.Assign) and not isinstance(one.targets[0], ast.Name))
    ]
