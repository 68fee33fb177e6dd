import re
import runpy
import sys

import numpy as np
import pytest

import hmm_clustering

pytestmark = pytest.mark.once


@pytest.fixture
def run_example(pytestconfig, tmp_path, monkeypatch, capsys):
    """Run an example in an empty directory, and return its standard output."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["example"])

    def run(name):
        runpy.run_path(str(pytestconfig.rootpath / "examples" / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def test_tour_reports_changes_and_forecasts(run_example):
    output = run_example("tour.py")
    assert "bp   p = 0.001" in output
    probabilities, counts = np.array(re.findall(r"(\d+)%, observed (\d+)", output), int).T
    assert probabilities[counts > 130].min() > 50 > probabilities[counts < 60].max()


def test_digits_matches_numpy_and_benefits_from_prior(run_example):
    output = run_example("digits.py")
    meanmap_value, numpy_value = re.findall(r"(\d\.\d+) in .* ms", output)
    assert meanmap_value == numpy_value
    uniform_accuracy, informed_accuracy = map(float, re.findall(r"([\d.]+)% accuracy", output))
    assert 90 < uniform_accuracy < informed_accuracy


def test_drift_detects_shifted_days(run_example, tmp_path):
    output = run_example("drift.py")
    assert re.findall(r"(\d+) .*  drift", output) == ["8", "9", "10"]
    assert output.count("drift: mean texture") == 3
    assert (tmp_path / "drift.png").exists()


def test_bayes_filter_matches_or_outperforms_kalman_filter(run_example, tmp_path):
    output = run_example("bayes_filter.py")
    coverages = re.findall(r"cover (\d+)%", output)
    assert [85 <= int(coverage) <= 95 for coverage in coverages] == [True, True]
    errors = re.findall(r"kernel ([\d.]+), Kalman ([\d.]+)", output)
    linear_ratio, nonlinear_ratio = (
        float(kernel_error) / float(kalman_error) for kernel_error, kalman_error in errors
    )
    assert linear_ratio < 1.05
    assert nonlinear_ratio < 0.7
    assert (tmp_path / "bayes_filter.png").exists()


def test_safe_set_policy_is_nearly_optimal(run_example, tmp_path):
    output = run_example("safe_set.py")
    predicted, learned, optimal = map(float, re.findall(r"([\d.]+)% safe", output))
    assert 70 < optimal - 2 < learned
    assert predicted == pytest.approx(learned, abs=3)
    assert (tmp_path / "safe_set.png").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning:hmmlearn")
def test_series_halves_share_a_cluster():
    _, _, clusters = hmm_clustering.cluster_series()
    series_names = sorted(sorted({name.split(",")[0] for name in members}) for members in clusters)
    assert series_names == [
        ["Nile flow", "US inflation"],
        ["US GDP", "US consumption"],
        ["sea temperature", "sunspots"],
    ]
