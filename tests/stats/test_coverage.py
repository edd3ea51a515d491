"""How often each kind of 95% interval on recall holds the truth, in seeded simulations."""

import numpy as np
import pytest
from scipy import stats

from lim.instruments.recall.curves import lag_crp, transitions
from lim.instruments.recall.events import Recalls
from lim.stats.paired import paired_test
from lim.stats.shares import Ratio, proportions, share
from lim.studies.memory.effects import Effects

ENOUGH, REPEATS = 0.92, 400
SIZES = pytest.mark.parametrize("trials", [12, 1000])
SEEDS = pytest.mark.parametrize("seeds", [1, 3])


def coverage(draw, truth):
    rng = np.random.default_rng(0)
    return np.mean([low <= truth <= high for _, low, high in (draw(rng).estimate() for _ in range(REPEATS))])


def recalls_of(hits, seeds=1):
    """Each trial gives its hits in the list's order."""
    trials, length = hits.shape
    outputs = np.sort(np.where(hits, np.arange(1, length + 1), length + 1))
    subjects = np.arange(trials) * seeds // trials
    return Recalls(subjects, np.full(trials, length), np.where(outputs > length, -1, outputs), np.ones_like(hits))


@pytest.mark.parametrize("trials", [1, 12, 1000])
def test_one_proportion_gets_clopper_and_pearsons_interval_and_is_covered_at_every_p(trials):
    counts = np.arange(trials + 1)
    hits, subjects = np.arange(trials)[:, None] < counts, np.zeros(trials)
    _, low, high = proportions(hits, np.ones_like(hits), subjects)
    for count in {0, 1, trials // 3, trials - 1, trials}:
        exact = list(stats.binomtest(count, trials).proportion_ci(method="exact"))
        assert [low[count], high[count]] == pytest.approx(exact, abs=1e-9)
        assert share(hits[:, count], subjects).estimate()[1:] == pytest.approx(exact, abs=1e-9)
    p = np.linspace(0, 1, 2001)[:, None]
    assert (stats.binom.pmf(counts, trials, p) * ((low <= p) & (p <= high))).sum(axis=1).min() >= 0.95


@SIZES
@pytest.mark.parametrize("seeds", [2, 3, 20])
@pytest.mark.parametrize("p", [0.0005, 0.02, 0.5, 0.98, 0.9995])
def test_a_curve_over_seeds(trials, seeds, p):
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(seeds), trials)
    for spread in (0, 0.3 * min(p, 1 - p)):
        hits = rng.random((len(subjects), REPEATS)) < rng.normal(p, spread, (seeds, REPEATS))[subjects]
        _, low, high = proportions(hits, np.ones_like(hits), subjects)
        assert np.mean((low <= p) & (p <= high)) >= ENOUGH and (low < high).all()


@SIZES
@pytest.mark.parametrize("shape", [(0.01, 2), (0.02, 0.3), (5, 75), (2, 0.01)])
def test_exact_probabilities_however_skewed(trials, shape):
    values, p = np.random.default_rng(0).beta(*shape, (trials, REPEATS)), shape[0] / sum(shape)
    _, low, high = proportions(values, np.ones_like(values), np.zeros(trials))
    assert np.mean((low <= p) & (p <= high)) >= ENOUGH


@SIZES
@pytest.mark.parametrize("ordered", [0, 0.003, 0.3, 0.997])
def test_transitions_that_go_together_within_a_trial(trials, ordered):
    rng = np.random.default_rng(0)

    def draw(count):
        keys = np.where(rng.random((count, 1)) < ordered, np.arange(8), rng.random((count, 8)))
        return Recalls(np.zeros(count), np.full(count, 8), keys.argsort() + 1, np.ones((count, 8), dtype=bool))

    # A lag has as many chances in a shuffled list as any other of its size, and each is taken by chance.
    lags, *counts = transitions(Recalls(*map(np.array, ([0], [8], [range(1, 9)], [[True] * 8]))))
    actual, possible = (ordered * count[0] for count in counts)
    actual = actual + (1 - ordered) * (8 - abs(lags)) / 8 * (lags != 0)
    possible = possible + (1 - ordered) * (8 - abs(lags)) / 2
    truth = actual / possible
    samples = [draw(trials) for _ in range(REPEATS // 2)]
    curves = np.array([lag_crp(sample)[["low", "high"]] for sample in samples])
    missed = (truth < curves[..., 0]) | (truth > curves[..., 1])
    assert missed.mean(axis=0).max() <= 1 - ENOUGH
    forward = truth[lags == 1][0] / truth[(abs(lags) >= 3) & (abs(lags) <= 5)].mean()
    found = [Effects(sample, "free").forward_bias.estimate() for sample in samples]
    assert np.mean([low <= forward <= high for _, low, high in found]) >= ENOUGH


@SIZES
@SEEDS
@pytest.mark.parametrize(
    "levels", [(0.001, 0.001, 0.002), (0.6, 0.6, 0.6), (0.95, 0.7, 0.85), (1, 0.997, 1), (1, 0.95, 1)], ids=str
)
def test_the_depth_of_the_u(trials, seeds, levels):
    start, middle, end = levels
    curve = np.repeat([start, 0.5, middle, 0.5, end], 2)

    def draw(rng):  # neighbours are recalled or lost together, which is the hardest case
        hits = np.repeat(rng.random((trials * seeds, 5)), 2, axis=1) < curve
        return Effects(recalls_of(hits, seeds), "free").u_depth

    assert coverage(draw, min(start, end) - middle) >= ENOUGH


@SIZES
@SEEDS
@pytest.mark.parametrize(("lost", "gained"), [(0.002, 0), (0.0035, 0), (0.05, 0), (0.26, 0), (0.3, 0.2), (0.99, 0)])
def test_a_paired_drop(trials, seeds, lost, gained):
    subjects = np.repeat(np.arange(seeds), trials)

    def draw(rng):
        luck = rng.random(len(subjects))
        return share(luck < 1 - gained, subjects) - share(luck > lost, subjects)

    assert coverage(draw, lost - gained) >= ENOUGH


@SIZES
@SEEDS
@pytest.mark.parametrize(("over", "under"), [(0.002, 0.2), (0.2, 0.2), (0.5, 0.05), (0.99, 0.002)])
def test_a_ratio_of_first_recalls(trials, seeds, over, under):
    subjects = np.repeat(np.arange(seeds), trials)

    def draw(rng):
        luck = rng.random(len(subjects))
        return Ratio(share(luck < over, subjects), share(luck > 1 - under, subjects), 0.5 / trials)

    assert coverage(draw, over / under) >= ENOUGH


def test_with_many_trials_a_difference_is_no_wider_than_students():
    first, second = np.random.default_rng(0).binomial(16, [[0.8], [0.7]], (2, 5000)) / 16
    test, plain = paired_test(first, second, np.zeros(5000)), stats.ttest_rel(first, second)
    assert [test["low"], test["high"]] == pytest.approx(list(plain.confidence_interval()), abs=4e-4)
    assert test["t"] == pytest.approx(plain.statistic)


def test_three_seeds_with_the_same_small_drop_are_no_certainty():
    subjects = np.repeat([0, 1, 2], 500)
    test = paired_test(np.ones(1500), np.tile(np.arange(500) > 0, 3).astype(float), subjects)
    assert test["drop"] == pytest.approx(0.002) and test["p"] > 0.05
    assert test["low"] < 0 < 0.004 < test["high"] and np.isnan(test["t"])
