"""Writes runs into the `out` folder, in the background, so that tracking goes on."""

from concurrent.futures import Future
from pathlib import Path

from wat3r_core.outputs.run_folder import MAP, SUMMARY, TRAJECTORY, claim_folder, write_run
from wat3r_core.results import Reconstruction
from wat3r_core.workers import Worker


class Saver:
    """A run keeps its folder from one save to the next. No other run is ever written there."""

    def __init__(self, out: Path) -> None:
        self._out = out.absolute()
        self._free_folder()  # An unusable `out` shows before the dive, not after it.
        self._folders: dict[int, Path] = {}
        self._writer: Worker[None] = Worker("saver", background=True)

    def save(
        self, run: int, reconstruction: Reconstruction, source: str, seconds: float
    ) -> Future[Path]:
        """The future gives the folder, or the reason why it could not be written."""
        saved: Future[Path] = Future()

        def write() -> None:
            try:
                if run not in self._folders:
                    self._folders[run] = self._free_folder()
                write_run(self._folders[run], reconstruction, source=source, seconds=seconds)
            except Exception as error:
                saved.set_exception(error)
            else:
                saved.set_result(self._folders[run])

        list(self._writer.collect())
        self._writer.submit(write)
        return saved

    def close(self) -> None:
        """Return once every save has ended."""
        list(self._writer.collect(wait=True))
        self._writer.close()

    def _free_folder(self) -> Path:
        """`out` itself, or `out/run-N` if that holds a run."""
        folder, number = self._out, 1
        while any((folder / name).exists() for name in (TRAJECTORY, MAP, SUMMARY)):
            number += 1
            folder = self._out / f"run-{number}"
        return claim_folder(folder)
