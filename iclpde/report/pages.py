"""The files of a report. Its index.html has no scripts, and needs no network."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from shlex import quote
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from iclpde.catalogue import TOPICS
from iclpde.cells.identity import versions
from iclpde.claim import Claim
from iclpde.drawing.formats import Picture, draw_pictures, inline_svg
from iclpde.evidence import Evidence
from iclpde.files.recognisers import REPORT_SIGNATURE
from iclpde.report.markup import Typesetter, label, measured, number, tolerance
from iclpde.report.paper import latex_files
from iclpde.report.sweeps import sweeps
from iclpde.results import Result, Settings
from iclpde_errors import InputError
from proofs import pages as shipped_proofs

Proofs = Mapping[str, str]  # the Markdown of each page, by stem. Its first line is its title
Files = dict[str, bytes]
HEADLINES = (
    "learned.comparison",
    "attention.doubling",
    "flux.rollout",
)  # a report opens with their first plots
TEMPLATES = PackageLoader("iclpde.report")


def study_files(template: str, sections: Mapping[str, Evidence], proofs: Proofs, **content: Any) -> Files:
    pictures = draw_pictures([plot for evidence in sections.values() for plot in evidence.plots])
    page = render_page(template, proofs, sections=sections, pictures=pictures, **content)
    return {"index.html": page.encode(), **_plot_files("", pictures)}


def verification_files(results: Sequence[Result], settings: Settings, proofs: Proofs) -> Files:
    files, topics = Files(), defaultdict(list)
    for result in results:
        topics[TOPICS.get(result.claim.topic, result.claim.topic)].append(result)
        files |= _plot_files(result.plot_folder, result.pictures)
    swept = sweeps(results)
    swept_pictures = {id: draw_pictures(evidence.plots, settings.look) for id, evidence in swept.items()}
    for id, pictures in swept_pictures.items():
        files |= _plot_files(f"plots/{id}/", pictures)
    latex = latex_files(results, swept, proofs)
    tally = Counter(result.finding for result in results).most_common()
    ids = [result.claim.id for result in results]
    content = {"topics": topics, "tally": tally, "settings": settings, "headlines": _headlines(results)}
    content |= {"sweeps": swept, "sweep_pictures": swept_pictures, "latex": list(latex)}
    return {"index.html": render_page("verification.html", proofs, ids, **content).encode(), **files, **latex}


def _headlines(results: Sequence[Result]) -> list[Result]:
    """Those of the main results that this run confirmed."""
    confirmed = {result.name: result for result in results if result.verdict == result.claim.expected}
    return [confirmed[id] for id in HEADLINES if id in confirmed and confirmed[id].pictures]


def _plot_files(folder: str, pictures: Mapping[str, Picture]) -> Files:
    return {
        f"{folder}{name}.{kind}": pictures[name][kind] for name in pictures for kind in ("pdf", "csv", "json")
    }


def render_page(template: str, proofs: Proofs, ids: Sequence[str] = (), **content: Any) -> str:
    """`ids` are the claims that the page shows. Text that names one of them, or a proof, links to it."""
    typesetter = Typesetter({id: id for id in ids} | {f"{stem}.md": f"proof-{stem}" for stem in proofs})
    environment = Environment(loader=TEMPLATES, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    filters = [typesetter.markdown, typesetter.inline, label, number, measured, tolerance, inline_svg, quote]
    environment.filters |= {each.__name__: each for each in filters}
    page = environment.get_template(template)
    return page.render(signature=REPORT_SIGNATURE, proofs=proofs, shown=ids, versions=versions(), **content)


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
            text = own.read_text(encoding="utf-8-sig", errors="replace")
            found[stem] = text if text.startswith("# ") else f"# {stem}\n{text}"
        elif stem in shipped:
            found[stem] = shipped[stem]
        elif position < len(names):
            advice = f"Write {folder / stem}.md, or name" if folder else "Name"
            raise InputError(f"There is no proof page {stem!r}. {advice} one of {', '.join(shipped)}.")
        links = re.findall(r"\(([\w-]+)\.md", found.get(stem, ""))
        stems += [link for link in dict.fromkeys(links) if link not in stems]
    return found
