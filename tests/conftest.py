import gc
import importlib.metadata
import json
import os
import signal
import tempfile
from pathlib import Path

import pytest

# The models are tiny, so optimising their code would take longer than running it.
os.environ["XLA_FLAGS"] = (
    "--xla_force_host_platform_device_count=8 --xla_backend_optimization_level=0 "
    "--xla_llvm_disable_expensive_passes=true --xla_cpu_parallel_codegen_split_count=1 "
    "--xla_cpu_opt_preset=FAST_COMPILE --xla_cpu_enable_concurrency_optimized_scheduler=false"
)
if importlib.metadata.version("jaxlib").startswith("0.10."):  # its older code generator is three times as quick
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# A shell's background job begins by ignoring Ctrl-C, which several tests press.
signal.signal(signal.SIGINT, signal.default_int_handler)
# One cache for all workers and subprocesses, so that each program compiles once, and never the user's own.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory(prefix="jaxtd-tests-")
    os.environ["JAXTD_CACHE"] = _cache.name
    os.environ["XDG_STATE_HOME"] = f"{_cache.name}/state"
    if _kept := os.environ.get("JAXTD_TEST_PROGRAMS"):  # compiled programs and kernels, from one run to the next
        for _name in ("compiled", "kernels"):
            Path(_kept, _name).mkdir(parents=True, exist_ok=True)
            Path(_cache.name, _name).symlink_to(Path(_kept, _name).absolute())


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="also run the costlier variants of tests, as CI does")
    parser.addoption("--slow", action="store_true", help="also run those, and the long tests of real processes")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="needs --slow"))
        if "thorough" in item.keywords and not (config.getoption("--thorough") or config.getoption("--slow")):
            item.add_marker(pytest.mark.skip(reason="needs --thorough"))


@pytest.fixture(scope="session", autouse=True)
def jax_started():
    import jax

    from jaxtd.runtime import startup

    startup.own_process()
    startup.start()
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # Tracing makes objects so fast that collections, each over every imported module, would take 5% of the time.
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(scope="session", autouse=True)
def quick_ending():
    """Heat maps and the count of FLOPs build the model again, and charts are slow. `whole_report` brings them back."""
    from jaxtd.inference.heatmaps import ReportHeatmaps
    from jaxtd.reports import charts
    from jaxtd.training import build

    real = [(ReportHeatmaps, "as_base64", ReportHeatmaps.as_base64), (build, "flops_of", build.flops_of)]
    ReportHeatmaps.as_base64, build.flops_of = lambda *_: None, lambda *_: 1
    real.append((charts, "_drawn", charts._drawn))
    charts._drawn = lambda title, _: charts.Chart(title, "")
    return real


@pytest.fixture(scope="module")
def whole_report(quick_ending):
    with pytest.MonkeyPatch.context() as patch:
        for owner, name, real in quick_ending:
            patch.setattr(owner, name, real)
        yield


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def call(capsys):
    """A command's output; its lines of JSON under --json; or with another `code`, its error."""
    from jaxtd.cli import main

    def call(*arguments, code=0):
        assert main(list(map(str, arguments))) == code
        out, err = capsys.readouterr()
        return err if code else [json.loads(line) for line in out.splitlines()] if "--json" in arguments else out

    return call


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("JAXTD_CORPUS"):
        pytest.skip("JAXTD_CORPUS is not set")
    return Path(os.environ["JAXTD_CORPUS"])


@pytest.fixture(scope="session")
def videos(tmp_path_factory):
    from tests.making import class_folders

    return class_folders(tmp_path_factory.mktemp("videos"))


@pytest.fixture(scope="session")
def trained(tmp_path_factory, videos):
    """A finished run of the tiny model on `videos`. Tests that change it work on a copy."""
    import jaxtd
    from tests.making import tiny

    run = tmp_path_factory.mktemp("trained") / "run"
    jaxtd.fit(tiny({"train.steps": 40, "train.eval_every": 10, "optim.lr": 0.02}), run, videos)
    return run
