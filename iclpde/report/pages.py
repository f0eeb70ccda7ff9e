"""index.html: one file, with no scripts, that needs no network."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

import proofs
from iclpde.cells.identity import versions
from iclpde.drawing import inline_svg
from iclpde.evidence import Evidence
from iclpde.files.output import PathLike, check_output, write_text
from iclpde.report.markup import Typesetter, measured, number, tolerance
from iclpde.report.pictures import draw_pictures, save_pictures
from iclpde_errors import InputError

SIGNATURE = '<meta name="generator" content="iclpde">'


def check_report_folder(out: Path, *, inputs: Sequence[PathLike] = ()) -> None:
    """Refuse, before the work, a folder that cannot be written or whose index.html is not a report."""
    page = out / "index.html"
    check_output(page, inputs=inputs)
    if page.exists() and SIGNATURE.encode() not in page.read_bytes():
        raise InputError(f"{page} is not a report of iclpde, and would be lost. Choose another --out.")


def write_study(
    out: Path,
    title: str,
    introduction: str,
    sections: Mapping[str, Evidence],
    *,
    proof_pages: Sequence[str] = (),
    inputs: Sequence[PathLike] = (),
) -> Path:
    """Write index.html with a section per heading, and each plot beside it as PDF and CSV.

    `title` is plain text, and `introduction` is Markdown: put users' text in it through `quoted`, and in
    headings, labels and table cells through `iclpde.drawing.literal`. The proof pages named are appended,
    with those that they link to.
    """
    check_report_folder(out, inputs=inputs)
    plots = [plot for evidence in sections.values() for plot in evidence.plots]
    pictures = draw_pictures(plots)
    save_pictures(out, plots, pictures, inputs)
    remaining = iter(pictures)
    drawn = [(name, part, [next(remaining) for _ in part.plots]) for name, part in sections.items()]
    page = render_page(
        "study.html", Typesetter(), proof_pages, title=title, introduction=introduction, sections=drawn
    )
    write_text(out / "index.html", page, inputs=inputs)
    return out / "index.html"


def render_page(template: str, typesetter: Typesetter, proof_pages: Sequence[str], **content: Any) -> str:
    pages = _with_linked_pages(proof_pages)
    typesetter.links = {**typesetter.links, **{f"{stem}.md": f"proof-{stem}" for stem in pages}}
    environment = Environment(
        loader=PackageLoader("iclpde.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "markdown": typesetter.block,
        "inline": typesetter.inline,
        "label": typesetter.label,
        "cell": typesetter.cell,
        "number": number,
        "measured": measured,
        "tolerance": tolerance,
        "svg": lambda svg, prefix: Markup(inline_svg(svg, prefix)),
    }
    titled = {stem: text.removeprefix("# ").partition("\n")[::2] for stem, text in pages.items()}
    return environment.get_template(template).render(
        signature=Markup(SIGNATURE), proofs=titled, versions=versions(), **content
    )


def _with_linked_pages(stems: Sequence[str]) -> dict[str, str]:
    known = proofs.pages()
    wanted = [stem for stem in dict.fromkeys(stems) if stem in known]
    for stem in wanted:  # grows as links are found
        linked = dict.fromkeys(re.findall(r"\(([\w-]+)\.md", known[stem]))
        wanted += [other for other in linked if other in known and other not in wanted]
    return {stem: known[stem] for stem in wanted}
