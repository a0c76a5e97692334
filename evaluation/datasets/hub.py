"""A dataset's files on the Hugging Face Hub, pinned to one commit and downloaded when needed."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from evaluation.core.connections import Route
from evaluation.core.digests import digest_of
from evaluation.core.errors import ServiceError, Unavailable
from evaluation.datasets.dataset import ImageFiles
from evaluation.datasets.pinned import write_whole
from evaluation.datasets.rows.table import is_parquet

_LISTING_SECONDS = 30


class HubFiles(ImageFiles):
    """Blocks while it lists the repository. The listing is kept, so that a restart needs no network."""

    def __init__(self, repository: str, revision: str | None, folder: Path) -> None:
        self._repository = repository
        self._folder = folder / repository.replace("/", "--")
        pinned = self._listing_file(revision)
        listing = json.loads(pinned.read_text()) if pinned.is_file() else None
        # Earlier releases saved a listing that the Hub may have cut short, so it serves only without the network.
        if listing is None or listing["commit"] != revision or not listing.get("whole"):
            try:
                listing = self._list(revision)
            except Unavailable:
                if listing is None:
                    raise
        self.commit: str = listing["commit"]
        self.listing: dict[str, str] = listing["files"]

    async def digests(self, images: Sequence[str], *, download: bool = False) -> dict[str, str]:
        return {image: self.listing[image] for image in images if image in self.listing}

    def to_download(self, images: Iterable[str]) -> set[str]:
        return {image for image in images if not (self._snapshot / image).is_file()}

    def fetch(self, image: str, *, again: bool = False) -> Path:
        if (self._snapshot / image).is_file() and not again:
            return self._snapshot / image

        from huggingface_hub import hf_hub_download
        from huggingface_hub.utils import disable_progress_bars  # type: ignore[attr-defined]

        disable_progress_bars()
        with self._explained(f"download {image} from {self._repository}"):
            return Path(
                hf_hub_download(
                    self._repository, image, repo_type="dataset", revision=self.commit, force_download=again
                )
            )

    @contextmanager
    def opened(self, path: str) -> Iterator[IO[bytes]]:
        """Parquet is not downloaded: each read fetches its own bytes. Any other table is read whole anyway."""
        if (self._snapshot / path).is_file() or not is_parquet(path):
            with super().opened(path) as file:
                yield file
            return

        from huggingface_hub import HfFileSystem, constants

        remote = f"datasets/{self._repository}@{self.commit}/{path}"
        with (
            self._explained(f"read {path} from {self._repository}"),
            HfFileSystem(endpoint=constants.ENDPOINT).open(remote, cache_type="none") as file,
        ):
            yield file

    @property
    def _snapshot(self) -> Path:
        """The Hub client's own cache, which other tools and later data folders share."""
        from huggingface_hub import constants

        return Path(constants.HF_HUB_CACHE) / f"datasets--{self._folder.name}" / "snapshots" / self.commit

    def _list(self, revision: str | None) -> dict[str, Any]:
        from huggingface_hub import HfApi, RepoFile

        hub = HfApi()
        advice = "Check the network, configure a local copy, or try the dataset 'smoke'."
        with self._explained(f"get the dataset {self._repository} from the Hugging Face Hub", advice):
            commit = hub.dataset_info(self._repository, revision=revision, expand=["sha"], timeout=_LISTING_SECONDS).sha
            # The list of files in `dataset_info` may stop short above 1,000, while the tree comes in pages.
            files = {
                entry.path: f"sha256:{entry.lfs.sha256}" if entry.lfs else f"git:{entry.blob_id}"
                for entry in hub.list_repo_tree(self._repository, recursive=True, revision=commit, repo_type="dataset")
                if isinstance(entry, RepoFile)
            }
        # A gated dataset shows asterisks for its hashes until its terms are accepted.
        listing = {"commit": commit, "files": files, "whole": not any("*" in digest for digest in files.values())}
        for name in {revision, commit}:
            write_whole(self._listing_file(name), json.dumps(listing).encode())
        return listing

    @contextmanager
    def _explained(self, step: str, advice: str = "Check the network.") -> Iterator[None]:
        try:
            yield
        except ServiceError:
            raise
        except Exception as error:  # the Hub client raises HTTP and file errors with no common base
            raise Unavailable(f"Could not {step}: {_cause(error)}. {self._advice(error) or advice}") from error

    def _advice(self, error: Exception) -> str | None:
        from huggingface_hub import constants
        from huggingface_hub.errors import RepositoryNotFoundError, RevisionNotFoundError

        # The Hub tells a stranger the same about a private dataset as about one that does not exist.
        if _status(error) in (401, 403) or isinstance(error, RepositoryNotFoundError):
            return (
                "The dataset is gated or private, or its name is wrong. Sign in at "
                f"{constants.ENDPOINT}/datasets/{self._repository} and accept its terms or ask for access. Then set "
                "HF_TOKEN in the service's environment to a token of that account that may read it, and restart the "
                "service."
            )
        if isinstance(error, RevisionNotFoundError):
            return "It has no such revision. Check the revision's name."
        if _status(error) is None and (proxy := Route(constants.ENDPOINT).proxy):
            return f"The way to the Hub is through {proxy}, so check that too."
        return None

    def _listing_file(self, revision: str | None) -> Path:
        return self._folder / f"{digest_of(revision)[:16]}.json"


def _status(error: Exception) -> int | None:
    """The Hub client reports some refusals as a missing file, with the refusal as its cause."""
    response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
    return getattr(response, "status_code", None)


def _cause(error: Exception) -> str:
    if status := _status(error):
        return f"HTTP {status}"
    return " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
