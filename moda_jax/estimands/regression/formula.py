"""Reading a formula: its outcome, terms and fixed effects, and the names that they use."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from typing import Any, NamedTuple, cast

import formulaic
import numpy as np
from formulaic.errors import FormulaicError
from formulaic.formula import SimpleFormula
from formulaic.parser.types import Factor, Term

from moda_jax.errors import ModaError, listed

# These work on each row alone, so they can take a variable that only some rows show.
_BY_ROW = ("log", "log1p", "log2", "log10", "exp", "sqrt", "abs", "minimum", "maximum", "where")
_FACTORS, _CONTRASTS = ("C", "factor"), ("Treatment", "Sum", "Helmert", "Diff", "Poly")
_BY_COLUMN = ("center", "scale", "standardize", "poly", "bs", "cr", "cc")
FUNCTIONS: dict[str, Any] = {name: getattr(np, name) for name in _BY_ROW}
FUNCTIONS["factor"] = formulaic.transforms.C  # pyright: ignore[reportAttributeAccessIssue]
_EXAMPLE = "Write it like negative ~ party + log(length) | speaker."


class Uses(NamedTuple):
    """The `names` in part of a formula, those that it makes `factors` of, and those that it
    transforms `by_column`, which takes all their rows at once."""

    names: list[str]
    factors: list[str]
    by_column: list[str]


class Formula(NamedTuple):
    """`absorbed` holds each fixed effect's columns, whose combinations are its levels."""

    outcome: SimpleFormula
    terms: SimpleFormula
    absorbed: list[tuple[str, ...]]

    def absorbing(self, terms: Collection[Term]) -> Formula:
        """With some terms, each a factor alone, as fixed effects."""
        rest: Any = SimpleFormula([term for term in self.terms if term not in terms])
        added = [tuple(uses_of([term]).names) for term in terms]
        return Formula(self.outcome, rest, [*self.absorbed, *added])


def parsed(text: str) -> Formula:
    outside_calls = text
    while (shorter := re.sub(r"\([^()]*\)|\{[^{}]*\}", "@", outside_calls)) != outside_calls:
        outside_calls = shorter
    if power := re.search(r"(\w+)\s*(?:\^|\*\*)\s*(\d+)", outside_calls):
        raise ModaError(f"For a power, write I({power[1]}**{power[2]}) in the formula.")
    try:
        whole: Any = formulaic.Formula.from_spec(text)
    except (FormulaicError, SyntaxError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ModaError(f"Cannot read --formula: {cause}. {_EXAMPLE}") from error
    outcome, right = getattr(whole, "lhs", None), getattr(whole, "rhs", whole)
    terms, *effects = cast(Any, right if isinstance(right, tuple) else [right])
    if not isinstance(outcome, SimpleFormula) or len(outcome) != 1 or len(effects) > 1:
        raise ModaError(f"--formula needs one outcome, a ~, and then its terms. {_EXAMPLE}")
    absorbed = [term for part in effects for term in part if term.degree]
    if wrong := [term for term in absorbed if not all(map(is_bare, term.factors))]:
        raise ModaError(
            f"Fixed effects are plain columns, or pairs as in a:b, not {listed(wrong)}."
        )
    return Formula(outcome, terms, [tuple(uses_of([term]).names) for term in absorbed])


def is_bare(factor: Factor) -> bool:
    """Whether it is a name alone, or in `C()`."""
    is_call = re.fullmatch(rf"(?:{'|'.join(_FACTORS)})\((?:\w+|`[^`]+`)\)", factor.expr)
    return factor.eval_method == Factor.EvalMethod.LOOKUP or bool(is_call)


def uses_of(terms: Collection[Term]) -> Uses:
    found = Uses([], [], [])
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method == Factor.EvalMethod.LOOKUP:
            found.names.append(factor.expr)
        elif factor.eval_method == Factor.EvalMethod.PYTHON:
            _add_uses(factor.expr, found)
    return Uses(*([*dict.fromkeys(each)] for each in found))


def _add_uses(code: str, found: Uses) -> None:
    """Only listed functions are run. Any other might look at several rows without Moda knowing."""
    quoted = re.findall(r"`([^`]*)`", code)
    aliases = {f"_quoted_{quoted.index(name)}": name for name in quoted}
    plain = re.sub(r"`([^`]*)`", lambda name: f"_quoted_{quoted.index(name[1])}", code)

    def visit(node: ast.AST, is_by_column: bool) -> None:
        children = [*ast.iter_child_nodes(node)]
        if isinstance(node, ast.Call):
            function, children = ast.unparse(node.func), children[1:]
            known = ("I", *_FACTORS, *_CONTRASTS, *_BY_ROW, *_BY_COLUMN)
            if function.removeprefix("np.") not in known and not function.startswith("contr."):
                raise ModaError(f"A formula has no {function}(). It has {', '.join(known)}.")
            is_by_column |= function in _BY_COLUMN
            if function in _FACTORS and node.args and isinstance(first := node.args[0], ast.Name):
                found.factors.append(aliases.get(first.id, first.id))
        elif isinstance(node, ast.BitXor):
            raise ModaError(f"For a power, write ** in place of ^ in {code}.")
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "contr":
            return
        elif isinstance(node, ast.Attribute | ast.Subscript | ast.Lambda | ast.comprehension):
            raise ModaError(
                f"Cannot use {code}. Put a name with dots or spaces between `backticks`."
            )
        elif isinstance(node, ast.Name) and node.id not in _CONTRASTS:
            found.names.append(name := aliases.get(node.id, node.id))
            found.by_column.extend([name] * is_by_column)
        for child in children:
            visit(child, is_by_column)

    visit(ast.parse(plain, mode="eval"), False)
