import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from psifr import fr
from scipy import stats

import lim
from lim.instruments.recall.curves import lag_crp, pfr, spc
from lim.instruments.recall.events import score_events
from tests.support.events import events_of, messy_trials


def test_the_worked_example_counts_both_chances_at_lag_one():
    crp = lag_crp(score_events(events_of([[3, 1, 4]]))).set_index("lag")
    counts = {lag: (row.actual, row.possible) for lag, row in crp.iterrows() if row.possible}
    assert counts == {-2: (1, 1), -1: (0, 1), 1: (0, 2), 2: (0, 1), 3: (1, 1), 4: (0, 1)}
    assert np.isnan(crp.p[0]) and np.isnan(crp.p[-4])


def test_repeats_and_intrusions_break_transitions_and_are_counted():
    recalls = score_events(events_of([[9, 2, 2, 3, 9, 4, 5], []]))
    assert lag_crp(recalls).query("actual > 0")[["lag", "actual", "possible"]].to_numpy().tolist() == [[1, 1, 1]]
    assert spc(recalls).p.tolist() == [0, 0.5, 0.5, 0.5, 0.5]
    assert pfr(recalls).p.tolist() == [0, 0.5, 0, 0, 0]
    assert (recalls.repeats.tolist(), recalls.intrusions.tolist()) == ([1, 0], [2, 0])


def test_no_recall_at_all_gives_zeros_and_a_missing_crp():
    curves = lim.measure(events_of([[], []]))
    assert (curves.spc.p == 0).all() and (curves.pfr.p == 0).all() and curves.crp.p.isna().all()


def test_a_position_counts_only_the_lists_that_have_it():
    recalls = score_events(events_of([[2, 1], [4, 3]], length=[2, 4]))
    assert spc(recalls)[["p", "n"]].to_numpy().tolist() == [[0.5, 2], [0.5, 2], [1, 1], [1, 1]]
    assert lag_crp(recalls).possible.tolist() == [1, 1, 2, 0, 0, 0, 0]


@pytest.mark.parametrize("length", [7, [4, 7, 9] * 50])
def test_the_measures_equal_psifrs(length):
    events = events_of(messy_trials(150, 7), length)
    ours, merged = lim.measure(events.sample(frac=1, random_state=0)), fr.merge_free_recall(events)
    np.testing.assert_allclose(ours.spc.p, fr.spc(merged)["recall"])
    theirs = fr.lag_crp(merged)
    np.testing.assert_array_equal(ours.crp[["actual", "possible"]], theirs[["actual", "possible"]])
    np.testing.assert_allclose(ours.crp.p, theirs["prob"])
    # psifr divides first recalls by the trials that have one, so compare the counts.
    np.testing.assert_allclose(ours.pfr.p * ours.pfr.n, fr.pnr(merged).query("output == 1")["actual"])


@given(st.lists(st.lists(st.integers(1, 7), max_size=9), min_size=1, max_size=6))
def test_every_output_is_correct_or_a_repeat_or_an_intrusion(trials):
    recalls = score_events(events_of(trials))
    assert (recalls.recalled.sum(axis=1) + recalls.repeats + recalls.intrusions).tolist() == list(map(len, trials))
    assert (lag_crp(recalls).eval("actual <= possible")).all()


def test_completion_needs_the_right_item_in_the_right_blank():
    events = events_of([[3, 5, 4], [3]])
    recalls = score_events(events.assign(asked=events.position >= 3))
    assert recalls.in_place.astype(int).tolist() == [[0, 0, 1, 0, 0]] * 2


def test_several_subjects_get_a_t_interval():
    hits = [7, 10, 13]
    events = pd.concat(events_of([[1]] * n + [[]] * (20 - n), 1, subject=n) for n in hits)
    curve = spc(score_events(events))
    expected = stats.ttest_1samp(np.array(hits) / 20, 0).confidence_interval()
    assert [curve.low[0], curve.high[0]] == pytest.approx(list(expected))


def test_murdocks_curve(shared_data):
    lines = (shared_data / "human/murdock1962/fr20-1.txt").read_text().splitlines()
    curve = lim.measure(events_of([list(map(int, line.split())) for line in lines], length=20)).spc
    assert curve.p[[0, 9, 19]].round(2).tolist() == [0.46, 0.22, 0.95]
