"""Getting the embedded model's weights onto the disk, once."""

import os
import re
import secrets
import shutil
import sys
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

from greenroom.models.base import cache_folder
from greenroom.spec.errors import ModelError

_SOURCE_FILES = ("config.json", "tokenizer*.json", "chat_template.jinja", "model*.safetensors")
# The commit on which the judge's thresholds were tuned.
_PINNED_REVISIONS = {"HuggingFaceTB/SmolLM3-3B": "fcdab600285a1a9288ed2b08a38e2499bb9cca79"}


def weights_path(source: str) -> Path:
    """Return where the GGUF file for a path or a repository is, or will be."""
    if (file := Path(source).expanduser()).is_file():
        return file
    pinned_path, unpinned_path = _get_cache_path(_pin_source(source)), _get_cache_path(source)
    # Earlier releases downloaded the default branch. That file is used, and identified by its stat.
    return unpinned_path if unpinned_path.exists() and not pinned_path.exists() else pinned_path


def identify_weights(source: str) -> tuple[str, list[int]]:
    """Return the source with its commit, or else with the size and modification time of its file.

    Weights that have neither yet get a random value, under which no cached verdict is found.
    """
    path, pinned_source = weights_path(source), _pin_source(source)
    if path == _get_cache_path(pinned_source) and re.search(r"@[0-9a-f]{40}$", pinned_source):
        return pinned_source, []
    if path.exists():
        return source, [path.stat().st_size, path.stat().st_mtime_ns]
    return source, [secrets.randbits(63)]


def fetch_weights(source: str) -> Path:
    """Return the GGUF file, after downloading and quantising it if this is the first need."""
    if not weights_path(source).exists():
        from filelock import FileLock

        # A download that was cut short carries on from this directory.
        work = _get_cache_path(source).with_suffix(".partial")
        with FileLock(work.with_suffix(".lock")):
            if not weights_path(source).exists():
                served_source, info = _resolve_revision(source)
                _download(served_source, info, work).replace(_get_cache_path(served_source))
                shutil.rmtree(work)
    return weights_path(source)


def _pin_source(source: str) -> str:
    return f"{source}@{_PINNED_REVISIONS[source]}" if source in _PINNED_REVISIONS else source


def _get_cache_path(source: str) -> Path:
    return cache_folder() / "models" / f"{source.replace('/', '--').removesuffix('.gguf')}.gguf"


def _split_source(source: str) -> tuple[str, list[str], str | None]:
    """Split OWNER/REPO[/FILE][@REVISION] into the repository, any file, and the revision."""
    location, _, revision = source.partition("@")
    owner, name, *files = location.split("/", 2)
    return f"{owner}/{name}", files, revision or None


def _resolve_revision(source: str) -> tuple[str, Any]:
    """Return the source to download, and the hub's description of its commit."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub
    from huggingface_hub.errors import HfHubHTTPError

    pinned_source = _pin_source(source)
    repo, _, revision = _split_source(pinned_source)
    try:
        return pinned_source, hub.model_info(repo, revision=revision)
    except HfHubHTTPError as error:
        if pinned_source == source or error.response.status_code != 404:
            raise
    print(
        f"The hub does not serve {pinned_source}, so its default branch is used. "
        "Verdicts may differ from those that the manual measures.",
        file=sys.stderr,
    )
    return source, hub.model_info(repo)


def _download(source: str, info: Any, work: Path) -> Path:
    import huggingface_hub as hub

    repo, inside, _ = _split_source(source)
    files = inside or _choose([file.rfilename for file in info.siblings or []])
    urls = (hub.hf_hub_url(repo, file, revision=info.sha) for file in files)
    size = sum(hub.get_hf_file_metadata(url).size or 0 for url in urls)
    print(
        f"Downloading the embedded model {repo} from Hugging Face, once: {size / 1e9:.1f} GB.\n"
        f"It will be kept in {work.parent}. To use a hosted model instead, pass --model.",
        file=sys.stderr,
    )
    work.mkdir(exist_ok=True)
    for file in files:
        hub.hf_hub_download(repo, file, revision=info.sha, local_dir=work)
    if files[0].endswith(".gguf"):
        return work / files[0]
    from greenroom.models.quantise import quantise

    return quantise(work)


def _choose(files: list[str]) -> list[str]:
    """Prefer a ready 4-bit file to the publisher's own weights."""
    ready = sorted(file for file in files if file.endswith(".gguf") and "-of-" not in file)
    if ready:
        return [
            min(ready, key=lambda file: ("q4_k_m" not in file.lower(), "q4" not in file.lower()))
        ]
    if not any(file.endswith(".safetensors") for file in files):
        raise ModelError("the repository has no GGUF file. Name one that has.")
    return [file for file in files if any(fnmatch(file, pattern) for pattern in _SOURCE_FILES)]
