"""Models by name, through huggingface_hub. It fetches what the command line's `pull` does."""

from __future__ import annotations

import hashlib
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from quark import _native
from quark.errors import InputError

AUTOENCODER = "vae/diffusion_pytorch_model.safetensors"
AUTOENCODER_OWNER = "Overworld/Waypoint-1.5-1B"
SEED_PICTURE = "seed.png"
TRANSFORMER = "model.safetensors"
HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")  # git's SHA-1 for small files, or else SHA-256.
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
        fetch_transformer(repository, commit)
        fetch_autoencoder(repository, commit, ae_uri)
        if not is_known_absent(repository, commit, SEED_PICTURE):
            with suppress(MissingFileError):
                fetch(repository, commit, SEED_PICTURE)
        point(cache_of(repository) / "refs" / revision, commit)
    return folder


def fetch_transformer(repository: str, commit: str) -> None:
    try:
        fetch(repository, commit, TRANSFORMER)
    except MissingFileError as missing:
        try:
            index = fetch(repository, commit, f"{TRANSFORMER}.index.json")
        except MissingFileError:
            raise missing from None
        for shard in sorted(_native.shard_names(index)):
            fetch(repository, commit, shard)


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
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, file, revision=revision)
    if isinstance(cached, str) and not is_whole(repository, file, Path(cached)):
        damage = f"{file} of {repository} is damaged in the cache"
        try:
            download(repository, commit_of(Path(cached), file), file, force=True)
        except InputError as error:
            raise InputError(f"{damage}, and cannot be fetched again") from error
        warnings.warn(f"{damage}: fetched it again", stacklevel=1)
    for _ in range(2):
        path = download(repository, revision, file)
        if is_whole(repository, file, path):
            return path
        discard(path)
    raise InputError(f"{file} of {repository} arrived damaged twice: its hash is wrong")


def commit_of(path: Path, file: str) -> str:
    return path.parents[file.count("/")].name


def discard(path: Path) -> None:
    try:
        path.resolve().unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} is damaged, and cannot be removed: {error.strerror}") from error


def is_whole(repository: str, file: str, path: Path) -> bool:
    """A receipt, shared with the command line, saves reading a file that has not been touched."""
    commit = commit_of(path, file)
    receipt, status = cache_of(repository) / ".checked" / commit / file, path.stat()
    noted = ""
    with suppress(OSError, ValueError):
        noted, size = receipt.read_text().split()
        if (int(size), receipt.stat().st_mtime_ns) == (status.st_size, status.st_mtime_ns):
            return True
    # A cache without links has no hashes in its names.
    known = [path.readlink().name if path.is_symlink() else "", noted]
    wanted = next(filter(HASH.fullmatch, known), None) or hash_on_hub(repository, commit, file)
    if not wanted:
        return True
    if hash_of(path, as_git_does=len(wanted) == 40) != wanted:
        return False
    with suppress(OSError):  # A cache may be read-only.
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.write_text(f"{wanted} {status.st_size}")
        os.utime(receipt, ns=(status.st_mtime_ns, status.st_mtime_ns))
    return True


def hash_on_hub(repository: str, commit: str, file: str) -> str | None:
    import huggingface_hub as hub

    try:
        etag = hub.get_hf_file_metadata(hub.hf_hub_url(repository, file, revision=commit)).etag
    except Exception:  # The HTTP library's own, which differs between releases.
        return None
    return etag if etag and HASH.fullmatch(etag) else None


def hash_of(path: Path, as_git_does: bool) -> str:
    git_header = b"blob %d\0" % path.stat().st_size
    digest = hashlib.sha1(git_header) if as_git_does else hashlib.sha256()
    with path.open("rb") as content:
        while piece := content.read(1 << 24):
            digest.update(piece)
    return digest.hexdigest()


def download(repository: str, revision: str, file: str, force: bool = False) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import errors

    get = partial(hub.hf_hub_download, repository, file, revision=revision, force_download=force)
    try:
        try:
            return Path(get())
        except errors.HfHubHTTPError as error:
            if error.response.status_code != 401 or not hub.get_token():
                raise
            # A stale token must not keep a public model from anyone.
            return Path(get(token=False))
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
