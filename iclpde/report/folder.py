"""A report's folder: index.html, the plots and the LaTeX that it links to, and the numbers as JSON."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from iclpde.drawing.formats import FILE_NAME
from iclpde.files import recognisers
from iclpde.files.output import PathLike, write_bytes
from iclpde.files.ownership import Outputs, check_ours, owning, remove_ours

# The kinds of report, as patterns for the start of the page's title. None replaces a report of another kind.
VERIFICATION, RATES, ANY_STUDY = "Verification report ·", "Rates for ", "(?!Verification report ·)"


@dataclass(frozen=True)
class ReportFolder:
    path: Path
    kind: str
    inputs: Sequence[PathLike] = ()

    @contextmanager
    def reserved(self, names: Iterable[str] = ()) -> Iterator[Path]:
        """Check the page and the files `names`, and keep other runs out. Yields the folder for finished cells."""
        with owning(self._outputs(["index.html"]), inputs=self.inputs):
            check_ours(self._outputs(names), self.inputs)
            yield self.path / ".cells"

    def write(self, files: Mapping[str, bytes]) -> None:
        """Write all the files or none, and remove the last report's other files."""
        check_ours(self._outputs(files), self.inputs)
        stale = self._outputs(name for name in self.linked() if name not in files)
        remove_ours(stale, self.inputs)
        for name, content in files.items():
            write_bytes(self.path / name, content)
        for path in stale:
            with suppress(OSError):  # not empty
                path.parent.rmdir()
                path.parent.parent.rmdir()

    def linked(self) -> list[str]:
        """The plots and the LaTeX of the report that is there, if any."""
        page = self.path / "index.html"
        text = page.read_text(encoding="utf-8") if self._is_page(page) else ""
        plot = rf"(?:plots/{FILE_NAME}/)?{FILE_NAME}\.(?:pdf|csv|json)"
        latex = rf"latex/(?:tables/|proofs/)?{FILE_NAME}\.(?:tex|bib)"
        return re.findall(f'<a href="({plot}|{latex})">', text)

    def _is_page(self, page: Path) -> bool:
        title = f"<title>{self.kind}".encode()
        return recognisers.is_report(page) and re.search(title, page.read_bytes()) is not None

    def _outputs(self, names: Iterable[str]) -> Outputs:
        tests: dict[str, recognisers.Recogniser] = {
            "index.html": self._is_page,
            "results.json": recognisers.is_results,
            "rates.json": recognisers.is_rates,
            ".json": recognisers.is_stored_plot,
            ".tex": recognisers.is_latex,
            ".bib": recognisers.is_latex,
            ".pdf": recognisers.is_plot_pdf,
            ".csv": recognisers.is_plot_table,
        }
        return {self.path / name: tests.get(name) or tests[Path(name).suffix] for name in names}
