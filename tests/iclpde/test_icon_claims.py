"""How the ICON claims come to a verdict: sampling until it is clear, and only against a fair rival."""

import numpy as np
import pytest

from conservation.experiments import baselines as experiment
from conservation.experiments.new_fluxes import continuation_errors
from iclpde.claim import Size
from iclpde.claims.icon import baselines, settle
from iclpde.evidence import Verdict


def settled(effect, rng, looks=6):
    return settle("effect", iter(effect + rng.standard_normal((2**looks, 8))), looks, at_most=0)


def test_a_smaller_effect_takes_more_samples_and_none_takes_all():
    rng = np.random.default_rng(0)
    figures, samples = zip(*(settled(effect, rng) for effect in (-5, 0.5, 0)), strict=True)
    assert [figure.verdict for figure in figures] == [Verdict.HOLDS, Verdict.FAILS, Verdict.INCONCLUSIVE]
    assert 8 == samples[0] < samples[1] < samples[2] == 256


def test_looking_repeatedly_gives_no_more_false_verdicts_than_looking_once():
    """Six looks at 95% each would give a verdict on about a fifth of these."""
    rng = np.random.default_rng(0)
    assert np.mean([settled(0, rng)[0].verdict != Verdict.INCONCLUSIVE for _ in range(2000)]) < 0.05


def test_blocks_are_successive_parts_of_one_sample():
    def errors(count, block):
        return continuation_errors(0, count, block, "tanh", reverse=False, by="hold")[1]

    assert np.allclose(np.hstack([errors(2, 0), errors(2, 1)]), errors(4, 0), rtol=1e-4)


def in_context(method, targets, groups, tests):
    return np.full((len(targets), len(groups) - 1), 0.001)


def tuned(kind, brief, seed, targets, examples, groups, tests):
    """The seed stands for the error on the operator of pretraining, in thousandths."""
    stages = experiment.budget(kind, brief)[2]
    return seed / 1000, np.full((len(targets), len(examples), len(groups) - 1, len(stages)), 0.05)


@pytest.mark.parametrize("size", [Size.DEFAULT, Size.FULL])
@pytest.mark.parametrize(("own_error", "verdict"), [(5, Verdict.HOLDS), (40, Verdict.INCONCLUSIVE)])
def test_beating_a_poorly_pretrained_baseline_proves_nothing(size, own_error, verdict, monkeypatch):
    monkeypatch.setattr(experiment, "in_context_errors", in_context)
    monkeypatch.setattr(experiment, "fine_tuning_errors", tuned)
    assert baselines.baselines.measure(own_error, size).verdict == verdict
