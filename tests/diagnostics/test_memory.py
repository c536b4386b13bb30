from types import SimpleNamespace

import pytest

from jaxtd.data import dataset as datasets
from jaxtd.diagnostics import hlo, step_memory
from jaxtd.profiling.clock import Clock
from jaxtd.runs.record import Record
from jaxtd.training import build, initialize
from jaxtd.training.plan import make_plan
from tests.making import tiny

PROGRAM = """HloModule step

%fused (a: f32[8]) -> f32[8] {
  %a = f32[8]{0} parameter(0)
  ROOT %inside = f32[8]{0} negate(%a)
}

%body (carry: (s32[], f32[8])) -> (s32[], f32[8]) {
  %carry = (s32[], f32[8]{0}) parameter(0)
  %state = f32[8]{0} get-tuple-element(%carry), index=1
  %next = f32[8]{0} fusion(%state), kind=kLoop, calls=%fused
}

ENTRY %main (maps: bf16[2,4,4,3], kernel: bf16[5,3,3,3]) -> f32[8] {
  %maps = bf16[2,4,4,3]{3,2,1,0} parameter(0)
  %kernel.1 = bf16[5,3,3,3]{3,2,1,0} parameter(1)
  %conv = (bf16[2,4,4,5]{3,2,1,0}, u8[0]{0}) custom-call(%maps, %kernel.1), custom_call_target="__cudnn$convForward"
  %out = bf16[2,4,4,5]{3,2,1,0} get-tuple-element(%conv), index=0
  %won = (pred[160]{0}, /*index=1*/s8[]) fusion(%out), kind=kLoop, calls=%fused, metadata={op_name="jit(f)/max"}
  ROOT %loop = (s32[], f32[8]{0}) while(%won), condition=%c, body=%body, backend_config={"known_trip_count":{"n":"3"}}
}
"""


def test_bytes_are_counted_for_each_launch():
    assert [(kernel.is_cudnn_convolution, kernel.moved_bytes) for kernel in hlo.kernels(PROGRAM)] == [
        (True, 2 * (96 + 135 + 160)),
        (False, 2 * 160 + 160 + 1),
        (False, 3 * (32 + 32)),
    ]


@pytest.fixture(scope="module")
def planned(videos):
    plan = make_plan(tiny({"devices.count": 2}), videos)
    dataset = datasets.load(plan.config)
    return (
        plan,
        dataset,
        step_memory.MemoryEstimator(Record(plan.config, dataset.task.names), dataset.targets(), plan.devices),
    )


def test_the_program_is_the_one_that_trains(planned):
    plan, dataset, estimator = planned
    parts = build.components(*initialize.first_checkpoint(plan, dataset), dataset, plan.devices, Clock())
    batch = plan.devices.split(parts.loader.training(dataset.epoch, 0, range(1))[0])
    assert estimator.lower(4).as_text() == parts.trainer.lower(batch).as_text()


def test_the_largest_batch_fits_and_a_larger_one_does_not(planned):
    estimator, limit = planned[2], 20 << 20
    memory = estimator.memory(limit)
    each = memory.largest_batch // 2
    assert memory.fits and not memory.bound_by_cudnn
    assert 0.85 * limit < estimator.compile(each).bytes < 0.92 * limit


def test_no_map_passes_what_cudnn_takes(planned, monkeypatch):
    def compile(clips):
        first_maps = [hlo.Shape("bf16", clips * 3 * 224 * 224 * 64)]
        return step_memory.Program(clips, clips << 20, [hlo.Kernel("__cudnn$convForward", [], first_maps, 1)])

    estimator = planned[2]
    monkeypatch.setattr(estimator, "compile", compile)
    assert estimator.memory(60 << 30)[2:] == (2 * 222, True, True)
    monkeypatch.setattr(estimator, "program", compile(223))
    assert estimator.memory(60 << 30)[2:] == (2 * 222, False, True)
    assert estimator.memory(1000)[2:] == (0, False, False)


@pytest.mark.parametrize(("statistics", "limit"), [(None, None), ({"bytes_limit": 0}, None), ({"bytes_limit": 7}, 7)])
def test_the_hosts_memory_is_not_a_gpus(planned, statistics, limit):
    card = SimpleNamespace(memory_stats=lambda: statistics)
    assert step_memory.limit_of(SimpleNamespace(on_cpu=False, local=[card])) == limit
    assert planned[2].memory(None)[1:4] == (None, None, None)
