"""Finding a pretrained model's files: in a folder, in the cache of earlier downloads, or on the Hugging Face Hub."""

import hashlib
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..._optional import require

# Settings, vocabularies and safetensors weights. Code and pickled weights are never fetched.
_FILES = ["*.json", "*.txt", "*.model", "model*.safetensors"]
_OTHER_FOLDERS = ["[!1]*/*"]  # these hold the weights again in other formats; "1_Pooling" holds a setting


def full_name(model: object) -> str:
    """Return a model's name on the Hub, or the absolute path of its folder."""
    if not isinstance(model, str | os.PathLike) or not os.fspath(model):
        raise TypeError(f"model must be a name on the Hugging Face Hub or a folder, not {model!r}.")
    name = os.fspath(model)
    path = Path(name).expanduser()
    return str(path.resolve()) if path.is_dir() or isinstance(model, os.PathLike) or name[0] in ".~" else name


def locate(name: str, revision: str | None) -> tuple[Path, str]:
    """Return the folder of a model with this `full_name`, downloading it if need be, and its exact revision.

    That is a commit of the Hub or, for the user's own folder, a digest of the weights.
    """
    is_folder = Path(name).is_absolute()
    folder = Path(name) if is_folder else _snapshot(name, revision)
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder {name} to load the model from.")
    if not (weights := _weights(folder)):
        raise ValueError(
            f"{name} has no weights in the safetensors format (model.safetensors). "
            "Other formats can run code when they are loaded, so they are not read."
        )
    if not is_folder:
        return folder, folder.name
    digest = _digest(tuple((path, path.stat().st_size, path.stat().st_mtime_ns) for path in weights))
    if revision not in (None, digest):
        raise ValueError(f"The weights in {name} are not those of revision {revision}, but of {digest}.")
    return folder, digest


def _weights(folder: Path) -> list[Path]:
    return sorted(folder.glob("model*.safetensors"))


@lru_cache(maxsize=8)
def _digest(files: tuple[tuple[Path, int, int], ...]) -> str:
    """Each file comes with its size and time, so that a file that has changed is read again."""
    whole = hashlib.sha256()
    for path, _, _ in files:
        with path.open("rb") as file:
            whole.update(hashlib.file_digest(file, "sha256").digest())
    return f"sha256-{whole.hexdigest()[:32]}"


@lru_cache(maxsize=8)  # since every batch asks for its model
def _snapshot(name: str, revision: str | None) -> Path:
    """The cache comes first, so that a rerun needs no network and gets the weights that the first run had."""
    hub, errors = require("huggingface_hub"), require("huggingface_hub.errors")
    wanted = {"revision": revision, "allow_patterns": _FILES, "ignore_patterns": _OTHER_FOLDERS}
    try:
        with suppress(errors.LocalEntryNotFoundError):
            if _weights(folder := Path(hub.snapshot_download(name, local_files_only=True, **wanted))):
                return folder
        return Path(hub.snapshot_download(name, **wanted))
    except errors.HFValidationError:
        raise ValueError(f"{name!r} is neither a folder nor a name on the Hugging Face Hub.") from None
    except OSError as error:
        cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
        raise OSError(
            f"{name} is not a folder, and could not be downloaded from the Hugging Face Hub ({cause}). Check the name. "
            f"To work offline, run `hf download {name} --local-dir FOLDER` on a connected computer, copy the folder "
            "here, and give its path in place of the name."
        ) from error
