import atexit
import hashlib
import io
import os
import shlex
import tarfile
import tempfile
from typing import NamedTuple

# Each core runs a worker of its own, so BLAS threads would only spin. NumPy reads this on import.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from hypothesis import settings

import moda_jax
from moda_jax.cli.main import main
from moda_jax.instruments.networks.network import Network
from moda_jax.runtime.cache import keep_compiled_programs
from moda_jax.training import demo_corpus
from tests import corpora

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# The Hub's client reads these when it is imported. No test may reach the real Hub.
HUB_CACHE = tempfile.TemporaryDirectory(prefix="hub-")
atexit.register(HUB_CACHE.cleanup)
os.environ |= {"HF_HUB_CACHE": HUB_CACHE.name, "HF_HUB_OFFLINE": "1", "MODA_PRECISION": "float32"}


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    os.environ["MODA_CACHE"] = str(tmp_path_factory.mktemp("cache"))
    keep_compiled_programs()  # For the processes that tests start.


@pytest.fixture
def texts_read(monkeypatch, tmp_path):
    """What any network reads, starting from an empty store of features."""
    found, read = [], Network._read

    def recorded(network, texts):
        found.extend(texts.to_pylist())
        return read(network, texts)

    monkeypatch.setenv("MODA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(Network, "_read", recorded)
    return found


@pytest.fixture(scope="session")
def source():
    return corpora.source_rows()


@pytest.fixture(scope="session")
def target():
    return corpora.domain_rows("tweets", 1500)


@pytest.fixture(scope="session")
def study():
    return corpora.study_rows()


@pytest.fixture(scope="session")
def bundle(source):
    return moda_jax.train(source)


@pytest.fixture(scope="session")
def three_class_bundle():
    return moda_jax.train(corpora.source_rows(classes=("a", "b", "c")))


@pytest.fixture(scope="session")
def bundle_path(bundle, tmp_path_factory):
    path = tmp_path_factory.mktemp("producer") / "bundle"
    moda_jax.save(bundle, path)
    return path


@pytest.fixture(scope="session")
def adapted(bundle, target):
    return moda_jax.adapt(bundle, corpora.partly_labelled(target))


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    from tests.pretrained import save_classifier

    return save_classifier("bert", tmp_path_factory.mktemp("tiny") / "bert")


@pytest.fixture(scope="session")
def frozen(source, tiny_bert):
    """A head on a model that the Hub's cache holds."""
    from tests.pretrained import publish

    return moda_jax.train(source, model="frozen", base=publish(tiny_bert, "someone/tiny-bert"))


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def moda(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return lambda line: Run(main(shlex.split(line)), *capsys.readouterr())


def archive_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def demo_index(tmp_path, monkeypatch):
    """A package index in a folder, which serves an archive of the real one's form."""
    files = {}
    for name, domain in zip(demo_corpus._DOMAINS, corpora.SHARES, strict=True):
        rows = corpora.domain_rows(domain, 400).itertuples()
        lines = [
            f"{i}\t{2 if label == 'positive' else -2}\t{text}\r\n" for i, text, label, _ in rows
        ]
        files[f"hutto/{name}"] = "".join([*lines, "400\t0.1\tneutral\r\n"]).encode()
    content = archive_of({demo_corpus._INNER_ARCHIVE: archive_of(files)})
    folder = tmp_path / "index" / "vadersentiment"
    folder.mkdir(parents=True)
    (folder / demo_corpus._ARCHIVE).write_bytes(content)
    (folder / "index.html").write_text(
        f'<a href="{demo_corpus._ARCHIVE}">{demo_corpus._ARCHIVE}</a>'
    )
    monkeypatch.setenv("PIP_INDEX_URL", folder.parent.as_uri())
    monkeypatch.setenv("MODA_CACHE", str(tmp_path / "cache"))
    return folder / demo_corpus._ARCHIVE


@pytest.fixture
def trusted_demo_index(demo_index, monkeypatch):
    monkeypatch.setattr(demo_corpus, "_SHA256", hashlib.sha256(demo_index.read_bytes()).hexdigest())
    return demo_index
