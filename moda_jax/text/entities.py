"""HTML entities, such as `&#39;`, which web pages and social-media APIs leave in texts."""

import html
import re
from html.entities import html5

import pyarrow as pa

from moda_jax.arrow import pc

# Some APIs escape twice, as in `&amp;#39;`. The semicolon is required: `&copy=1` is part of a link.
_ENTITY = r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[a-zA-Z][a-zA-Z0-9]{1,31};)"


def unescaped(texts: pa.Array) -> pa.Array:
    """The texts with each entity replaced by its character.

    >>> unescaped(pa.array(["don&#39;t &amp;lt;3", "R&D; Q&amp;A;"])).to_pylist()
    ["don't <3", 'R&D; Q&A;']
    """
    mask = pc.match_substring_regex(texts, _ENTITY)
    changed = [re.sub(_ENTITY, _character, text) for text in texts.filter(mask).to_pylist()]
    return pc.replace_with_mask(texts, mask, pa.array(changed, texts.type)) if changed else texts


def _character(entity: re.Match[str]) -> str:
    name = entity[1]
    return html.unescape(f"&{name}") if name[0] == "#" else html5.get(name, f"&{name}")
