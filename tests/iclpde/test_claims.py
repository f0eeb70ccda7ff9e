"""Every claim gives its expected verdict at the test size, and its control gives the opposite one."""

import re
from dataclasses import replace

import pytest

import proofs
from iclpde.claim import Origin, Size
from iclpde.claims import all_claims
from iclpde.evidence import Evidence, Figure, Verdict
from iclpde.report.pages import proofs_of, render_page, verification_files
from iclpde.results import Result, Settings, check, control_verdict

each_claim = pytest.mark.parametrize("claim", all_claims(), ids=lambda claim: claim.id)


def assert_typeset(page):
    """No formula was garbled, and no LaTeX was left in the prose."""
    assert not re.findall('class="garbled" title="([^"]*)', page)
    prose = re.sub(r"(?s)<(math|svg|style|pre|code)\b.*?</\1>", "", page)
    assert not re.findall(r"(?:\$|\\[A-Za-z]{2}).{0,60}", prose)


@each_claim
def test_verdict_control_and_report(claim):
    """One test, so that one worker does all three, and the control reuses what the claim compiled."""
    result = Result(claim, **check(claim.id, Settings(size=Size.TEST), {}))
    evidence = result.evidence
    expected = Verdict.INCONCLUSIVE if evidence.deferred else claim.expected
    assert evidence.verdict == expected, evidence.figures

    if claim.id == "icon.timing":  # its control reads a clock, so only `verify` runs it
        return
    control = result.control or control_verdict(claim, {})
    opposite = Verdict.HOLDS if claim.expected == Verdict.FAILS else Verdict.FAILS
    assert control == opposite, result.traceback

    assert result.error is None
    assert result.pictures or evidence.deferred
    content = {"sections": {claim.id: evidence}, "pictures": result.pictures}
    assert_typeset(render_page("study.html", {}, title="", introduction=evidence.deferred, **content))
    names = [figure.name for figure in evidence.figures]
    assert len(set(names)) == len(names), "results.json lists figures by name"


@each_claim
def test_references_exist(claim):
    assert claim.statement and claim.source
    assert bool(claim.counterexample) == (claim.expected == Verdict.FAILS)
    assert claim.proof in (None, *proofs.pages())
    assert claim.repair in (None, *(other.id for other in all_claims()))
    assert claim.origin != Origin.OVER_READING or claim.expected == Verdict.FAILS


def test_every_statement_and_proof_page_is_typeset():
    results = [Result(claim) for claim in all_claims()]
    page = verification_files(results, Settings(), proofs_of([], None))["index.html"].decode()
    assert_typeset(page)
    assert all(f'id="proof-{stem}"' in page for stem in proofs.pages())
    assert "<a>" not in page, "a link leads nowhere"


@pytest.mark.parametrize("origin", Origin)
def test_only_a_published_statement_fails_as_published(origin):
    refuted = replace(all_claims()[0], origin=origin, expected=Verdict.FAILS)
    result = Result(refuted, evidence=Evidence([Figure("error", 2.0, at_most=1.0)]))
    page = verification_files([result], Settings(), {})["index.html"].decode()
    assert ("fails as published" in page) == (origin == Origin.PUBLISHED)
