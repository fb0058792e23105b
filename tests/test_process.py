"""Threads, signals, files and installs: the process is left as it was found."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_info, threadpool_limits

import bayes_alpha as ba
from bayes_alpha._util.threads import one_blas_thread, quiet
from tests import synthetic

X, y = synthetic.logistic(300, 1)
BELIEF = ba.GaussianBelief([0.0, 1.0], np.eye(2))


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def overlapping(context):
    """One thread enters, then another; the first leaves, then the second. That loses a saved state."""
    steps = [threading.Event() for _ in range(3)]

    def first():
        with context():
            steps[0].set()
            steps[1].wait()
        steps[2].set()

    def second():
        steps[0].wait()
        with context():
            steps[1].set()
            steps[2].wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda job: job(), (first, second)))


def test_overlapping_threads_leave_no_state_changed():
    with threadpool_limits(2, "blas"):
        filters, threads = list(warnings.filters), blas_threads()
        overlapping(quiet)
        overlapping(lambda: one_blas_thread)
        assert (warnings.filters, blas_threads()) == (filters, threads)


def test_only_the_quiet_thread_is_silenced():
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        with quiet(), ThreadPoolExecutor(1) as pool:
            warnings.warn("ours", stacklevel=1)
            pool.submit(warnings.warn, "theirs").result()
    assert [str(each.message) for each in heard] == ["theirs"]


def test_small_work_runs_on_one_blas_thread():
    seen = set()

    class Watching(ba.Belief):
        def success(self, rows, goal):
            seen.update(blas_threads())
            return np.ones(len(rows)), np.zeros(len(rows))

    with threadpool_limits(2, "blas"):
        ba.solve(Watching(1), X[:2], 0, direction=X[:2])
    assert seen == {1}


@pytest.mark.xdist_group("pymc")
@pytest.mark.slow
def test_ctrl_c_during_sampling_is_an_interrupt(monkeypatch):
    import nutpie

    def interrupted(*arguments, sample=nutpie.sample, **options):
        threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
        return sample(*arguments, **options)

    monkeypatch.setattr(nutpie, "sample", interrupted)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ba.posterior(LogisticRegression().fit(X, y), X, y, draws=200_000, chains=1, progressbar=False)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, handler)


def test_a_function_compiles_where_nothing_can_be_cached():
    from bayes_alpha._util.compiling import compiled

    namespace = {}
    exec("def double(x): return 2 * x", namespace)  # it has no file, so Numba finds no folder for it
    assert compiled()(namespace["double"])(2) == 4


def test_pymc_is_given_a_folder_where_there_is_no_home(tmp_path):
    (tmp_path / "file").touch()
    code = (
        "from bayes_alpha.inference.pymc.compile_folder import load_pytensor; load_pytensor(); "
        "import os, pytensor.link.numba.cache; print('PYTENSOR_FLAGS' in os.environ)"
    )
    environment = {name: value for name, value in os.environ.items() if name != "PYTENSOR_FLAGS"}
    environment["HOME"] = str(tmp_path / "file" / "home")
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False\n"


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_saving_over_a_file_keeps_its_mode_and_its_link(mode, tmp_path):
    (file := tmp_path / "belief.nc").touch()
    file.chmod(mode)
    (link := tmp_path / "latest.nc").symlink_to(file)
    BELIEF.to_netcdf(link)
    assert link.is_symlink()
    assert file.stat().st_mode & 0o777 == mode
    np.testing.assert_array_equal(ba.load_belief(file).mean, BELIEF.mean)


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    BELIEF.to_netcdf("~/belief.nc")
    assert [file.name for file in tmp_path.iterdir()] == ["belief.nc"]
    np.testing.assert_array_equal(ba.load_belief("~/belief.nc").mean, BELIEF.mean)
