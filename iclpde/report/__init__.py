"""Reports: an offline page with typeset maths, and each plot as PDF, CSV and JSON."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from iclpde.evidence import Evidence
from iclpde.files.output import PathLike
from iclpde.report.folder import ANY_STUDY, ReportFolder
from iclpde.report.markup import quoted
from iclpde.report.pages import find_proofs, study_files

__all__ = ["check_report_folder", "quoted", "write_study"]


def check_report_folder(out: PathLike, *, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse, before the work, a folder that is unwritable or in use, or whose index.html is not a study."""
    with ReportFolder(Path(out), ANY_STUDY, inputs).reserved():
        pass


def write_study(
    out: PathLike,
    title: str,
    introduction: str,
    sections: Mapping[str, Evidence],
    *,
    proof_pages: Sequence[str] = (),
    inputs: Sequence[PathLike] = (),
) -> Path:
    """Write index.html with a section per heading, and each plot beside it as PDF, CSV and JSON.

    `title` is plain text, and `introduction` is Markdown: put users' text in it through `quoted`, and in
    headings, labels and tables through `iclpde.drawing.literal`. The proof pages named are appended, with
    those that they link to. An earlier study is replaced with its plots, but never a user's file.
    """
    report = ReportFolder(Path(out), ANY_STUDY, inputs)
    with report.reserved():
        proofs = find_proofs(proof_pages)
        report.write(study_files("study.html", sections, proofs, title=title, introduction=introduction))
    return report.path / "index.html"
