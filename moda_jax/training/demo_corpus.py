"""The demo's corpus: snippets rated by people for Hutto and Gilbert (2014), *VADER*.

It ships in the source archive of the `vaderSentiment` package, under the MIT licence.
"""

import hashlib
import io
import os
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any, cast

import pyarrow as pa

from moda_jax.errors import ModaError
from moda_jax.io.outputs import staged_file

_REQUIREMENT, _ARCHIVE = "vaderSentiment==3.3.2", "vaderSentiment-3.3.2.tar.gz"
_SHA256 = "5d7c06e027fc8b99238edb0d53d970cf97066ef97654009890b83703849632f9"
_INNER_ARCHIVE = "vaderSentiment-3.3.2/additional_resources/hutto_ICWSM_2014.tar.gz"
_DOMAINS = {
    "amazonReviewSnippets_GroundTruth.txt": "products",
    "movieReviewSnippets_GroundTruth.txt": "movies",
    "nytEditorialSnippets_GroundTruth.txt": "editorials",
    "tweets_GroundTruth.txt": "tweets",
}
# Mean ratings run from -4 to 4. Those nearer to zero than this are neutral, and left out.
_NEUTRAL_WITHIN = 0.5


def demo_corpus(cache: Path) -> pa.Table:
    """Columns `text`, `label` and `domain`. The archive is fetched once into `cache`."""
    path = cache / _ARCHIVE
    if not path.is_file() or not _is_intact(path.read_bytes()):
        content = _download()
        if not _is_intact(content):
            raise ModaError(f"The package index sent another file as {_ARCHIVE}. Try again later.")
        with staged_file(path) as staged:
            staged.write_bytes(content)

    rows = []
    with (
        tarfile.open(path) as outer,
        tarfile.open(fileobj=outer.extractfile(_INNER_ARCHIVE)) as inner,
    ):
        for member in inner:
            domain = _DOMAINS.get(Path(member.name).name)
            file = inner.extractfile(member)
            if domain is None or file is None:
                continue
            for line in io.TextIOWrapper(file, "utf-8"):
                _, rating, text = line.rstrip("\n").split("\t", 2)
                if abs(float(rating)) >= _NEUTRAL_WITHIN:
                    label = "positive" if float(rating) > 0 else "negative"
                    rows.append({"text": text, "label": label, "domain": domain})
    return pa.Table.from_pylist(rows)


def _is_intact(content: bytes) -> bool:
    return hashlib.sha256(content).hexdigest() == _SHA256


def _download() -> bytes:
    from unearth import PackageFinder

    finder = PackageFinder(index_urls=_index_urls(), no_binary=[":all:"])
    problem = "no index lists it"
    try:
        with closing(cast(Any, finder.session)), tempfile.TemporaryDirectory() as folder:
            if best := finder.find_best_match(_REQUIREMENT).best:
                finder.download_and_unpack(best.link, Path(folder, "unpacked"), folder)
                link = best.link
                return (
                    link.file_path if link.is_file else Path(folder, link.filename)
                ).read_bytes()
    except Exception as error:  # Which HTTP library raises depends on the version of `unearth`.
        problem = type(error).__name__
    raise ModaError(
        f"The demo could not fetch {_REQUIREMENT} from your package index ({problem}). Check the "
        f"connection, or put {_ARCHIVE} in a folder and name that folder in MODA_CACHE."
    )


def _index_urls() -> list[str]:
    """The index that pip or uv is set to use. With none, `unearth` takes Python's own."""
    named = [os.environ.get(name) for name in ("PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL")]
    command = [sys.executable, "-m", "pip", "config", "list"]
    settings = subprocess.run(command, capture_output=True, text=True, check=False).stdout
    return [url for url in [*named, *re.findall(r"\.index-url='(.+)'", settings)] if url][:1]
