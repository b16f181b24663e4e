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
FUNCTIONS["years"] = lambda dates: (
    (dates - np.datetime64("2000")) / np.timedelta64(1, "D") / 365.2425
)
_EXAMPLE = "Write it like negative ~ party + log(`word count`) | speaker."


class Uses(NamedTuple):
    """How part of a formula uses its `names`.

    Attributes:
        factors: Those that it makes factors of.
        by_column: Those that it transforms by looking at all their rows at once.
        in_conditions: Those inside a condition or the like, in which the formula has no slope.
        dates: Those that it takes for dates.
        compared: Pairs of a name and a text that it is compared with.
    """

    names: list[str]
    factors: list[str]
    by_column: list[str]
    in_conditions: list[str]
    dates: list[str]
    compared: list[tuple[str, str]]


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
    # Outside `I()`, a power means interactions, and `x^2` would silently be `x`.
    if power := re.search(r"(\w+@?)\s*(?:\^|\*\*)\s*(\d+)", outside_calls):
        base = power[1].replace("@", "(...)")
        raise ModaError(f"For a power, write I({base}**{power[2]}) in the formula.")
    try:
        whole: Any = formulaic.Formula.from_spec(text)
    except (FormulaicError, SyntaxError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise ModaError(f"Cannot read --formula: {cause}. {_EXAMPLE}") from error
    outcome, right = getattr(whole, "lhs", None), getattr(whole, "rhs", whole)
    terms, *effects = cast(Any, right if isinstance(right, tuple) else [right])
    if not isinstance(outcome, SimpleFormula) or len(outcome) != 1 or len(effects) > 1:
        raise ModaError(f"--formula needs one outcome, a ~, and then its terms. {_EXAMPLE}")
    if not len(terms):
        raise ModaError(f"--formula has no term. {_EXAMPLE}")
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
    found = Uses([], [], [], [], [], [])
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method == Factor.EvalMethod.LOOKUP:
            found.names.append(factor.expr)
        elif factor.eval_method == Factor.EvalMethod.PYTHON:
            _add_uses(factor.expr, found)
    return Uses._make([*dict.fromkeys(each)] for each in found)


def _add_uses(code: str, found: Uses) -> None:
    quoted = re.findall(r"`([^`]*)`", code)
    aliases = {f"_quoted_{quoted.index(name)}": name for name in quoted}
    plain = re.sub(r"`([^`]*)`", lambda name: f"_quoted_{quoted.index(name[1])}", code)

    def names_in(*nodes: ast.AST) -> list[str]:
        inner = [each for node in nodes for each in ast.walk(node)]
        called = [each.func for each in inner if isinstance(each, ast.Call)]
        own = (each.id for each in inner if isinstance(each, ast.Name) and each not in called)
        return [aliases.get(name, name) for name in own if name not in (*_CONTRASTS, "np", "contr")]

    tree = ast.parse(plain, mode="eval")
    found.names.extend(names_in(tree))
    for node in ast.walk(tree):
        _check(node, code)
        if isinstance(node, ast.Call) and node.args:
            function, first = ast.unparse(node.func), node.args[0]
            if function in _FACTORS:
                is_name = isinstance(first, ast.Name)
                (found.factors if is_name else found.in_conditions).extend(names_in(first))
            found.by_column.extend(names_in(*node.args) * (function in _BY_COLUMN))
            found.dates.extend(names_in(first) * (function == "years"))
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.FloorDiv | ast.Mod):
            found.in_conditions.extend(names_in(node))
        elif isinstance(node, ast.Compare):
            found.in_conditions.extend(names_in(node))
            sides = (node.left, *node.comparators)
            texts = [
                s.value for s in sides if isinstance(s, ast.Constant) and isinstance(s.value, str)
            ]
            is_ordered = not isinstance(node.ops[0], ast.Eq | ast.NotEq)
            if texts and is_ordered:
                if not re.fullmatch(r"\d{4}-\d\d-\d\d", texts[0]):
                    raise ModaError(
                        f'In {code}, write a date like "2020-12-31", or a plain number.'
                    )
                found.dates.extend(names_in(node))
            elif texts:
                found.compared.extend((name, texts[0]) for name in names_in(node))


def _check(node: ast.AST, code: str) -> None:
    """Only listed functions are run. Any other might look at several rows without Moda knowing."""
    if isinstance(node, ast.Call):
        function = ast.unparse(node.func)
        known = ("I", *_FACTORS, *_CONTRASTS, *_BY_ROW, *_BY_COLUMN, "years")
        if function.removeprefix("np.") not in known and not function.startswith("contr."):
            raise ModaError(f"A formula has no {function}(). It has {', '.join(known)}.")
        if any(each.arg == "levels" for each in node.keywords):
            raise ModaError(f'In {code}, name the reference as in C(party, Treatment("Lab")).')
    elif isinstance(node, ast.BinOp):
        if isinstance(node.op, ast.BitXor):
            raise ModaError(f"For a power, write ** in place of ^ in {code}.")
        is_of_conditions = all(isinstance(each, ast.Compare) for each in (node.left, node.right))
        if is_of_conditions and isinstance(node.op, ast.Add | ast.Sub):
            raise ModaError(
                f"To count conditions, start with a number: 0 + (a > 1) + (b > 1), not {code}."
            )
    elif isinstance(node, ast.Subscript | ast.Lambda | ast.comprehension) or (
        isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("np", "contr")
    ):
        raise ModaError(f"Cannot use {code}. Put a name with dots or spaces between `backticks`.")
