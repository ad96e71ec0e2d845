"""The rate of false alarms that is stated, against that of simulated distances."""

import numpy as np
import pytest

from fewlabel.tasks.anomaly.calibration import alarm_limit, rate_if_outliers_are_good


@pytest.mark.parametrize("outliers", [0, 1, 4])
def test_good_images_that_are_left_out_raise_the_rate_as_stated(outliers):
    # For uniform distances, the share above a limit is 1 less that limit.
    draws = np.sort(np.random.default_rng(0).random((2000, 59)))
    capped = np.minimum(draws, draws[:, [-1 - outliers]])
    rate = 1 - np.mean([alarm_limit(distances, 0.05) for distances in capped])
    assert rate == pytest.approx(rate_if_outliers_are_good(outliers, 59, 0.05), abs=0.003)
