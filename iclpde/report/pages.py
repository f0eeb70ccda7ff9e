"""The files of a report. Its index.html has no scripts, and needs no network."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from iclpde.catalogue import heading
from iclpde.cells.identity import versions
from iclpde.claim import Claim
from iclpde.drawing.formats import Picture, draw_pictures, inline_svg
from iclpde.evidence import Evidence, Plot
from iclpde.files.recognisers import REPORT_SIGNATURE
from iclpde.report.markup import Typesetter, measured, number, tolerance
from iclpde.results import Result, Settings
from iclpde_errors import InputError
from proofs import pages as shipped_proofs

Proofs = Mapping[str, str]  # the Markdown of each page, by stem


def study_files(
    title: str, introduction: str, sections: Mapping[str, Evidence], proofs: Proofs
) -> dict[str, bytes]:
    plots = [plot for evidence in sections.values() for plot in evidence.plots]
    pictures = draw_pictures(plots)
    remaining = iter(pictures)
    drawn = [(name, part, [next(remaining) for _ in part.plots]) for name, part in sections.items()]
    page = render_page(
        "study.html", Typesetter(), proofs, title=title, introduction=introduction, sections=drawn
    )
    return {"index.html": page.encode(), **_plot_files("", plots, pictures)}


def verification_files(results: Sequence[Result], settings: Settings, proofs: Proofs) -> dict[str, bytes]:
    files = {"index.html": verification_page(results, settings, proofs, Typesetter()).encode()}
    for result in results:
        if result.evidence and result.pictures:
            files |= _plot_files(f"plots/{result.claim.id}/", result.evidence.plots, result.pictures)
    return files


def _plot_files(folder: str, plots: Sequence[Plot], pictures: Sequence[Picture]) -> dict[str, bytes]:
    drawn = zip(plots, pictures, strict=True)
    return {f"{folder}{plot.name}.{kind}": files[kind] for plot, files in drawn for kind in ("pdf", "csv")}


def verification_page(
    results: Sequence[Result], settings: Settings, proofs: Proofs, typesetter: Typesetter
) -> str:
    typesetter.links = {result.claim.id: result.claim.id for result in results}
    topics: dict[str, list[Result]] = {}
    for result in results:
        topics.setdefault(heading(result.claim), []).append(result)
    tally = Counter(result.finding for result in results).most_common()
    content = {
        "results": results,
        "topics": topics,
        "tally": tally,
        "settings": settings,
        "shown": typesetter.links,
    }
    return render_page("verification.html", typesetter, proofs, title="Verification report", **content)


def render_page(template: str, typesetter: Typesetter, proofs: Proofs, **content: Any) -> str:
    typesetter.links = {**typesetter.links, **{f"{stem}.md": f"proof-{stem}" for stem in proofs}}
    loader = PackageLoader("iclpde.report")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    filters = [typesetter.markdown, typesetter.inline, typesetter.label, typesetter.table_entry]
    environment.filters |= {each.__name__: each for each in (*filters, number, measured, tolerance)}
    environment.filters["svg"] = lambda svg, prefix: Markup(inline_svg(svg, prefix))
    titled = {
        stem: text[2:].partition("\n")[::2] if text.startswith("# ") else (stem, text)
        for stem, text in proofs.items()
    }
    return environment.get_template(template).render(
        signature=Markup(REPORT_SIGNATURE), proofs=titled, versions=versions(), **content
    )


def proofs_of(claims: Iterable[Claim], source: Path | None) -> Proofs:
    """Every page of ours, or for a user's claims the pages that they name."""
    if source is None:
        return find_proofs(["questions", "notation", "main-theorem", *shipped_proofs()])
    return find_proofs([claim.proof for claim in claims if claim.proof], source.parent)


def find_proofs(names: Sequence[str], folder: Path | None = None) -> Proofs:
    """The pages named, and those that they link to. A user's page in `folder` is preferred to one of ours."""
    shipped, found = shipped_proofs(), {}
    stems = [name.removesuffix(".md") for name in names]
    for position, stem in enumerate(stems):  # grows as links are found
        if folder and (own := folder / f"{stem}.md").is_file():
            found[stem] = own.read_text(encoding="utf-8-sig", errors="replace")
        elif stem in shipped:
            found[stem] = shipped[stem]
        elif position < len(names):
            advice = f"Write {folder / stem}.md, or name" if folder else "Name"
            raise InputError(f"There is no proof page {stem!r}. {advice} one of {', '.join(shipped)}.")
        links = re.findall(r"\(([\w-]+)\.md", found.get(stem, ""))
        stems += [link for link in dict.fromkeys(links) if link not in stems]
    return found
