"""Models by name, through huggingface_hub. It fetches what the command line's `pull` does."""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from quark import _native
from quark.errors import InputError

AUTOENCODER = "vae/diffusion_pytorch_model.safetensors"
AUTOENCODER_OWNER = "Overworld/Waypoint-1.5-1B"
SEED_PICTURE = "seed.png"
NAME = re.compile(r"(?P<repository>[\w-][\w.-]*/[\w.-]+)(?:@(?P<revision>.+))?", re.ASCII)


class MissingFileError(InputError):
    pass


def model_folder(uri: str | os.PathLike[str], overrides: str, weights: bool) -> Path:
    """A folder that exists wins over a name."""
    name = NAME.fullmatch(uri) if isinstance(uri, str) else None
    if not name or Path(uri).exists():
        return Path(uri).expanduser()
    repository, revision = name["repository"], name["revision"] or "main"
    with keeping_older_commit(repository, revision):
        folder = fetch(repository, revision, "config.yaml").parent
    # A model that quark refuses should be refused before its gigabytes come.
    ae_uri = _native.autoencoder_uri(folder / "config.yaml", overrides)
    if weights:
        commit = folder.name
        fetch(repository, commit, "model.safetensors")
        fetch_autoencoder(repository, commit, ae_uri)
        if not is_known_absent(repository, commit, SEED_PICTURE):
            with suppress(MissingFileError):
                fetch(repository, commit, SEED_PICTURE)
        point(cache_of(repository) / "refs" / revision, commit)
    return folder


def fetch_autoencoder(repository: str, commit: str, ae_uri: str) -> None:
    local = Path(ae_uri)
    if ae_uri.endswith(".safetensors"):
        if not local.is_absolute() and not local.exists():
            fetch(repository, commit, ae_uri)
    elif not (ae_uri and (any(local.glob("*.safetensors")) or (local / AUTOENCODER).exists())):
        try:
            fetch(repository, commit, AUTOENCODER)
        except MissingFileError as missing:
            with keeping_older_commit(AUTOENCODER_OWNER, "main"):
                borrowed = fetch(AUTOENCODER_OWNER, "main", AUTOENCODER)
            if not is_known_absent(repository, commit, AUTOENCODER):
                warnings.warn(f"{missing}: using {borrowed}", stacklevel=1)


def cache_of(repository: str) -> Path:
    from huggingface_hub import constants  # It takes longer to import than all of quark.

    return Path(constants.HF_HUB_CACHE, f"models--{repository.replace('/', '--')}")


def is_known_absent(repository: str, commit: str, file: str) -> bool:
    return (cache_of(repository) / ".no_exist" / commit / file).exists()


@contextmanager
def keeping_older_commit(repository: str, revision: str) -> Iterator[None]:
    """huggingface_hub moves a revision on with its first file, which would hide a whole model."""
    ref = cache_of(repository) / "refs" / revision
    older = ref.read_text() if ref.is_file() else None
    try:
        yield
    finally:
        if older:
            point(ref, older)


def point(ref: Path, commit: str) -> None:
    with suppress(OSError):  # A commit has no ref, and a cache may be read-only.
        if ref.read_text() != commit:
            ref.write_text(commit)


def fetch(repository: str, revision: str, file: str) -> Path:
    """Downloads a file if need be, and checks its hash, which huggingface_hub does not."""
    blobs = cache_of(repository) / "blobs"
    known = {blob.name for blob in blobs.glob("*") if blob.exists()}
    for _ in range(2):
        path = download(repository, revision, file)
        if not path.is_symlink():
            return path  # A cache without links keeps no hashes.
        blob = blobs / path.readlink().name
        # It outlasts an interruption, so that the next call checks again.
        unchecked = blob.with_suffix(".unchecked")
        if blob.name in known and not unchecked.exists():
            return path
        unchecked.touch()
        if hash_of(blob) == blob.name:
            unchecked.unlink(missing_ok=True)
            return path
        blob.resolve().unlink(missing_ok=True)
    raise InputError(f"{file} of {repository} arrived damaged twice: its hash is wrong")


def hash_of(blob: Path) -> str:
    """Large files are named by their SHA-256, and small ones as git names them."""
    git_header = b"blob %d\0" % blob.stat().st_size
    digest = hashlib.sha256() if len(blob.name) == 64 else hashlib.sha1(git_header)
    with blob.open("rb") as content:
        while piece := content.read(1 << 24):
            digest.update(piece)
    return digest.hexdigest()


def download(repository: str, revision: str, file: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    try:
        try:
            return Path(hub.hf_hub_download(repository, file, revision=revision))
        except errors.HfHubHTTPError as error:
            if error.response.status_code != 401 or not hub.get_token():
                raise
            # A stale token must not keep a public model from anyone.
            return Path(hub.hf_hub_download(repository, file, revision=revision, token=False))
    except errors.GatedRepoError as error:
        raise InputError(f"{repository} is gated: accept its terms, and set HF_TOKEN") from error
    except errors.RepositoryNotFoundError as error:
        raise InputError(
            f"{repository} is no folder, and no model on the Hub: if it is private, set HF_TOKEN"
        ) from error
    except errors.RevisionNotFoundError as error:
        raise InputError(f"{repository} has no revision '{revision}'") from error
    except errors.LocalEntryNotFoundError as error:
        raise MissingFileError(
            f"{file} of {repository} is not in the cache, and the Hub cannot be reached"
        ) from error
    except errors.EntryNotFoundError as error:
        raise MissingFileError(f"{repository} has no {file}") from error
    except Exception as error:  # The HTTP library's own, which differs between releases.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(f"cannot fetch {file} of {repository}: {cause}") from error
