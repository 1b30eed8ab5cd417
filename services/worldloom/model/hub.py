"""Downloads from the Hugging Face hub into a folder that holds one commit and never changes afterwards.

A stored world plays only on the weights that it started on, so replacing a file would strand it.
"""

import contextlib
import fcntl
import glob
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from worldloom.world.errors import WorldloomError

RECORD = ".download.json"
DEFAULT_REVISION = "main"
_CLIENT_METADATA = Path(".cache", "huggingface", "download")  # where the hub's client records each file's commit


class DownloadError(WorldloomError):
    """The hub did not deliver the files, or the folder holds others than those asked for."""


class Source(msgspec.Struct, frozen=True):
    """What to download. The patterns are wildcards over the paths in the repository."""

    repository: str
    revision: str = DEFAULT_REVISION  # a branch, a tag or a commit
    include: tuple[str, ...] = ("*",)
    exclude: tuple[str, ...] = ()


class DownloadRecord(msgspec.Struct, frozen=True):
    """What a folder was downloaded from. It is kept in the folder, as the file RECORD."""

    source: Source
    commit: str


@dataclass(frozen=True)
class Download:
    """The download of one source into one folder. Several processes may run it at once."""

    source: Source
    folder: Path
    bar: type | None = None  # a tqdm class, for the progress
    inside: str = ""  # the folder of the repository that becomes `folder`, if it is not the root

    def run(self, finished: bool = False) -> str | None:
        """Fill the folder unless it is filled, and return its commit, or None if its files came from elsewhere.

        A new folder appears whole or not at all. One that `hf download` began is completed in place, at the commit
        that it began with, unless the caller knows that it is `finished`.
        """
        if not _has_files(self.folder):
            with self._workspace() as workspace:
                if not _has_files(self.folder):  # Another process may have filled it while this one waited.
                    return self._fill(workspace / "files")
        if record := _read_record(self.folder):
            self._check_files(record.source)
            self._check_revision(record.commit, record.source.revision)
            return record.commit
        if not (commits := _downloaded_commits(self.folder)):
            return None
        commit = list(commits.values())[-1]
        self._check_revision(commit)
        if not finished:
            with self._workspace():
                self._transfer(commit, self.folder)
                _write_record(self.folder, DownloadRecord(self.source, commit))
        return commit

    def _fill(self, partial: Path) -> str:
        """Download into `partial`, and then move it into place.

        The commit is recorded before any file, so that a second try goes on with it even if the branch has moved.
        """
        record = _read_record(partial)
        if record is None or record.source != self.source:
            shutil.rmtree(partial, ignore_errors=True)
            record = DownloadRecord(self.source, self._look_up(self.source.revision)[0])
            _write_record(partial, record)
        self._transfer(record.commit, partial)
        _write_record(partial / self.inside, record)
        shutil.rmtree(self.folder, ignore_errors=True)  # An `hf download` that finished no file leaves its metadata.
        (partial / self.inside).rename(self.folder)
        return record.commit

    def _transfer(self, commit: str, folder: Path) -> None:
        from huggingface_hub import snapshot_download
        from huggingface_hub.utils import filter_repo_objects

        source, downloaded = self.source, _downloaded_commits(folder)
        files = self._look_up(commit)[1]
        wanted = list(filter_repo_objects(files, allow_patterns=[*source.include], ignore_patterns=[*source.exclude]))
        if not wanted:
            raise DownloadError(f"{source.repository} has no file that matches {', '.join(source.include)}")
        for leftover in (folder / _CLIENT_METADATA).rglob("*.incomplete"):  # The client never goes on with these.
            leftover.unlink()
        missing = [name for name in wanted if downloaded.get(name, commit) != commit or not (folder / name).exists()]
        if missing:
            with hub_errors(source.repository):
                patterns = list(map(glob.escape, missing))
                snapshot_download(
                    source.repository, revision=commit, local_dir=folder, allow_patterns=patterns, tqdm_class=self.bar
                )
        # When the hub is away, the client can return a folder as it is, with only a warning.
        downloaded = _downloaded_commits(folder)
        if lacking := [name for name in missing if downloaded.get(name) != commit]:
            raise DownloadError(f"{source.repository} could not be fetched from the hub ({lacking[0]} did not arrive)")

    def _check_files(self, recorded: Source) -> None:
        asked = self.source
        if recorded.repository.lower() != asked.repository.lower():
            raise self._refusal(f"{recorded.repository}, not {asked.repository}")
        if left_out := set(recorded.exclude) - set(asked.exclude):
            raise self._refusal(f"{recorded.repository} without {', '.join(sorted(left_out))}")

    def _check_revision(self, commit: str, recorded: str = DEFAULT_REVISION) -> None:
        """Refuse a request for another revision than the folder holds. A branch that has since moved is no conflict."""
        asked = self.source.revision
        if asked not in (DEFAULT_REVISION, recorded, commit) and self._look_up(asked)[0] != commit:
            raise self._refusal(f"commit {commit}, not {asked}")

    def _refusal(self, content: str) -> DownloadError:
        return DownloadError(
            f"{self.folder} holds {content}. It is never changed, because stored worlds need the weights that they "
            "started on; download into another folder, or in the chart add a version of weights"
        )

    def _look_up(self, revision: str) -> tuple[str, list[str]]:
        """Return the commit that a revision names now, and its files."""
        from huggingface_hub import model_info

        with hub_errors(self.source.repository):
            info = model_info(self.source.repository, revision=revision, timeout=60)
        assert info.sha
        return info.sha, [file.rfilename for file in info.siblings or ()]

    @contextlib.contextmanager
    def _workspace(self) -> Iterator[Path]:
        """Lock and yield a scratch folder beside the download's. After a failure it stays, for the next try."""
        workspace = self.folder.with_name(f".{self.folder.name}.partial")
        workspace.mkdir(parents=True, exist_ok=True)
        with (workspace / "lock").open("a") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield workspace
        shutil.rmtree(workspace, ignore_errors=True)


@contextlib.contextmanager
def hub_errors(repository: str) -> Iterator[None]:
    """Turn any failure into a DownloadError that names only its kind.

    Players see the message, and the original text can hold the server's paths.
    """
    try:
        yield
    except Exception as error:  # The hub's, the HTTP client's and the disk's share no narrower class.
        cause = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else type(error).__name__
        raise DownloadError(f"{repository} could not be fetched from the hub ({cause})") from error


def _has_files(folder: Path) -> bool:
    """Say whether the folder holds more than the hub client's metadata. A link counts, since somebody put it there."""
    paths = (path for path in folder.rglob("*") if path.relative_to(folder).parts[0] != ".cache")
    return folder.is_symlink() or any(path.is_symlink() or path.is_file() for path in paths)


def _downloaded_commits(folder: Path) -> dict[str, str]:
    """Return the commit of each file that the hub's client has finished, oldest first.

    The commit is the first line of the file's metadata.
    """
    metadata = folder / _CLIENT_METADATA
    return {
        str(file.relative_to(metadata).with_suffix("")): lines[0]
        for file in sorted(metadata.rglob("*.metadata"), key=lambda file: file.stat().st_mtime_ns)
        if (lines := file.read_text().split())
    }


def _read_record(folder: Path) -> DownloadRecord | None:
    try:
        return msgspec.json.decode((folder / RECORD).read_bytes(), type=DownloadRecord)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise DownloadError(f"{folder / RECORD} is damaged ({error}); delete that file and try again") from error


def _write_record(folder: Path, record: DownloadRecord) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with (draft := folder / f"{RECORD}.new").open("wb") as file:
        file.write(msgspec.json.format(msgspec.json.encode(record)) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / RECORD)
