"""The templates of the card and the report."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from moda_jax.report.sentences import percent, ratio, with_interval


def template(name: str, **escaping: Any) -> Template:
    environment = Environment(
        loader=PackageLoader("moda_jax.report"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        **escaping,
    )
    environment.filters.update(percent=percent, ratio=ratio, with_interval=with_interval)
    return environment.get_template(name)
