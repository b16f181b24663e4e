"""Files of a model that lives in a folder or on the Hugging Face Hub."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from moda_jax.errors import ModaError

_PART = r"\w[\w.-]*"
_SECONDS_IN_A_DAY = 86_400
_NAME = re.compile(rf"((?:{_PART}/)?{_PART})(?:@(\w[\w./-]*))?", re.ASCII)


@dataclass(frozen=True)
class Pinned:
    """One commit of a repository. A bundle may hold this, so it can never name a path."""

    name: str
    revision: str

    def __post_init__(self) -> None:
        if "@" in self.name or not (
            _NAME.fullmatch(self.name) and re.fullmatch("[0-9a-f]{40}", self.revision)
        ):
            raise ValueError(f"{self.name!r} at {self.revision!r} is no commit of a hub model")

    def __str__(self) -> str:
        return self.name

    def file(self, name: str) -> Path:
        """Fetch a file. One that is in the cache needs no network."""
        from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

        is_cached = try_to_load_from_cache(self.name, name, revision=self.revision) is not None
        if name.endswith(".safetensors") and not (is_cached or constants.HF_HUB_OFFLINE):
            print(f"Downloading {self.name} from the Hugging Face Hub, once.", file=sys.stderr)
        with _explained(self.name, name):
            return Path(hf_hub_download(self.name, name, revision=self.revision))

    def folder(self, patterns: Sequence[str]) -> Path:
        """Fetch those of the files that exist."""
        return _snapshot(self.name, self.revision, patterns)


Location = Pinned | Path


def could_be_on_hub(name: Path) -> bool:
    """Whether a path that does not exist reads as `owner/model`, and not as a mistyped path."""
    is_file_name = re.search(r"\.[A-Za-z]{2,7}$", name.name)
    is_local = len(name.parts) > 1 and Path(name.parts[0]).exists() and "@" not in name.name
    return bool(_NAME.fullmatch(name.as_posix())) and not is_file_name and not is_local


def hiding_folder(name: Path) -> str:
    """A hint, for a name that would be the Hub's but for a local folder."""
    pinned = Path(f"{name}@main")
    is_hidden = len(name.parts) == 2 and not name.suffix and not could_be_on_hub(name)
    if is_hidden and could_be_on_hub(pinned):
        return f" The folder {name.parts[0]} is here, so for the Hub's model write {pinned}."
    return ""


def locate(name: Path) -> tuple[Location, Path]:
    """Find a folder, or `owner/model[@revision]`, and give a folder that has its metadata."""
    if name.is_dir():
        return name, name
    found = _NAME.fullmatch(name.as_posix())
    if found is None or name.exists() or not could_be_on_hub(name):
        raise ModaError(
            f"There is no model folder {name}. Give a folder, or a name on the Hub."
            f"{hiding_folder(name)}"
        )
    folder = _snapshot(found[1], found[2], ["config.json", "bundle.json"])
    return Pinned(found[1], folder.name), folder


def _snapshot(name: str, revision: str | None, patterns: Sequence[str]) -> Path:
    from huggingface_hub import snapshot_download
    from huggingface_hub.utils.tqdm import tqdm

    class Silent(tqdm):  # These files are small, and mostly in the cache.
        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(*arguments, **options | {"disable": True})

    with _explained(f"{name}@{revision}" if revision else name, "files"):
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=list(patterns), tqdm_class=Silent
            )
        )


@contextmanager
def _explained(name: str, what: str) -> Iterator[None]:
    from huggingface_hub import constants, errors

    # A timeout of years, set to mean none, overflows the HTTP client's wait for a connection.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _SECONDS_IN_A_DAY)
    try:
        yield
    except errors.RemoteEntryNotFoundError as error:
        raise missing_file(name, what) from error
    except (errors.HfHubHTTPError, errors.HFValidationError) as error:
        raise ModaError(
            f"{name} is no folder here, and the Hugging Face Hub does not give it "
            f"({_first_line(error)}). Check the name; a private model needs `hf auth login`."
        ) from error
    except Exception as error:  # The client lets its transport's own errors through.
        raise ModaError(
            f"Cannot fetch the {what} of {name} from the Hugging Face Hub ({_first_line(error)}). "
            "Connect once, with HF_HUB_OFFLINE unset, or copy the Hugging Face cache from a "
            "machine that has run this model."
        ) from error


def missing_file(name: object, file: str) -> ModaError:
    fix = "Give a model that Transformers' `save_pretrained` wrote"
    if file.endswith(".safetensors"):
        fix = f"Moda reads no pickled or sharded weights. {fix}, with a current Transformers"
    return ModaError(f"The model {name} has no {file}. {fix}.")


def _first_line(error: Exception) -> str:
    return re.split(r"\.\s|\n", str(error).strip())[0][:160] or type(error).__name__
