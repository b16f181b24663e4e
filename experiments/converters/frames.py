"""The Media Frames Corpus: news articles by primary frame, with issues as domains."""

import re
from collections import Counter
from pathlib import Path
from random import Random

import msgspec

from experiments.converters.reading import look_up
from experiments.converters.sources import Rows, Source

_ISSUES = ("climate", "deathpenalty", "guncontrol", "immigration", "samesex", "tobacco")
_FRAMES = {
    0: None,
    1: "Economic",
    2: "Capacity and Resources",
    3: "Morality",
    4: "Fairness and Equality",
    5: "Legality, Constitutionality, Jurisdiction",
    6: "Policy Prescription and Evaluation",
    7: "Crime and Punishment",
    8: "Security and Defense",
    9: "Health and Safety",
    10: "Quality of Life",
    11: "Cultural Identity",
    12: "Public Sentiment",
    13: "Political",
    14: "External Regulation and Reputation",
    15: "Other",
    16: None,  # Not about the issue.
}
# The annotation tool put these two lines above each article. The id gives the issue away.
_ID_AND_MARKER = re.compile(r"\A.*\n\nPRIMARY\n\n")


class _Span(msgspec.Struct):
    code: float


class _Annotations(msgspec.Struct):
    framing: dict[str, list[_Span]] = {}


class _Article(msgspec.Struct):
    """The makers' scripts give each coder's spans. Later releases add the `primary_frame`."""

    text: str | None = None
    primary_frame: float | msgspec.UnsetType | None = msgspec.UNSET
    annotations: _Annotations | None = None
    irrelevant: int | bool | None = None


def _articles(path: Path, _: Random) -> Rows:
    for article in msgspec.json.decode(path.read_bytes(), type=dict[str, _Article]).values():
        if article.text is None:
            raise ValueError("it holds no texts. The makers' scripts add them, in output/")
        code = 0 if article.irrelevant else _primary_frame(article)
        yield _ID_AND_MARKER.sub("", article.text), look_up("frame", code, _FRAMES)


def _primary_frame(article: _Article) -> int:
    """The frame that most coders marked as primary, by a code that ends in .2. A tie is none."""
    if article.primary_frame is not msgspec.UNSET:
        return int(article.primary_frame or 0)
    if article.annotations is None:
        raise ValueError("it holds neither annotations nor a primary_frame")
    votes = Counter(
        frame
        for spans in article.annotations.framing.values()
        for frame in {int(span.code) for span in spans if round(10 * span.code) % 10 == 2}
    )
    (frame, most), (_, next_most), *_ = [*votes.most_common(2), (0, 0), (0, 0)]
    return frame if most > next_most else 0


def _source(issue: str) -> Source:
    stems = ("smoking", issue) if issue == "tobacco" else (issue,)
    names = tuple(stem + ending for stem in stems for ending in (".json", "_labeled.json"))
    # A clone of the makers' repository has files of these names in annotations/ and parsed/ too.
    return Source(issue, names, _articles, required=False, folder="output")


# Releases differ in which issues they hold.
MFC = [_source(issue) for issue in _ISSUES]
