"""The model card: a bundle's `README.md`."""

import re

from moda_jax.bundle import Bundle
from moda_jax.report.templates import template
from moda_jax.text.selection import MIN_DOCUMENTS


def model_card(bundle: Bundle, exported: bool | str = False) -> str:
    """An `exported` model may have a sentence on what it leaves out."""
    return template("card.md.jinja", finalize=_literal).render(
        classes=bundle.classes,
        variables=bundle.variables,
        rating=bundle.rating,
        kind=bundle.instrument.kind,
        features=bundle.instrument.shape[0],
        description=bundle.instrument.description(),
        exported=exported,
        sketches={"trained_on": bundle.trained_on, "adapted_on": bundle.adapted_on},
        training=bundle.training,
        adaptation=bundle.adaptation,
        min_documents=MIN_DOCUMENTS,
    )


def _literal(value: object) -> str:
    """Keep a user's text from becoming Markdown, HTML or a link.

    >>> _literal("<b>a|b</b>")
    '&#60;b&#62;a&#124;b&#60;/b&#62;'
    """
    special = r"[\\`*\[\]<>|&~$#@\r\n]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\."
    return re.sub(special, lambda found: f"&#{ord(found[0])};", str(value))
