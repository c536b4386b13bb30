import numpy as np
import onnxruntime
import pytest

from jaxtd.config.architecture import Preprocessing
from jaxtd.interop.onnx.convert import convert
from jaxtd.media.faults import Fault
from jaxtd.media.opening import media_of
from jaxtd.transforms.tracks import Tracks
from tests.inference.untrained import numbers, untrained
from tests.making import tiny

POOLED = {
    "data.tracks": True,
    "data.channels": "0,1,2",
    "data.rate": 20,
    "data.fps": 5,
    "data.pool": 4,
    "data.frames": 8,
    "model.encoder": "none",
    "task.per_frame": True,
}
UNSCALED = Preprocessing((0.0,) * 16, (1.0,) * 16)


def readings(count):
    return np.random.default_rng(0).normal(size=(count, 3)).astype(np.float32)


def kept_of(rows, keys):
    media = media_of(rows)
    (block,) = Tracks(tiny(POOLED)).kept_blocks(media, media.timeline().select(np.array(keys)))
    return block


def test_a_frame_holds_the_readings_since_the_one_before():
    rows = np.arange(20, dtype=np.float32)[:, None].repeat(3, 1)
    found = kept_of(rows, [0, 4, 12, 14, 14]).frames["frames"][:, 1::2, 0].tolist()
    assert found == [[0, 0, 0, 0], [1, 2, 3, 4], [6, 8, 10, 12], [13, 13, 14, 14], [14] * 4]


def test_features_are_the_mean_and_deviation_of_what_is_known():
    rows = readings(13)
    rows[2, 0] = rows[9:] = np.nan
    kept = kept_of(rows, [0, 4, 8, 12])
    assert kept.faults.tolist() == [Fault.NONE] * 3 + [Fault.NO_READING]
    features = Tracks(tiny(POOLED)).scaled(kept.frames["frames"][None], UNSCALED)[0]
    norms = np.linalg.norm(rows[5:9], axis=1)
    changes = np.diff(rows[[0, 1, 3, 4], 0])
    for frame, column, values in (1, 3, norms), (0, 4, changes):
        assert features[frame, column] == pytest.approx(np.sign(values.mean()) * np.log1p(abs(values.mean())), 1e-4)
        assert features[frame, 16 + column] == pytest.approx(np.log(values.std() + 0.003) / 2 + 1, 1e-4)


def test_bare_readings_come_with_the_norm_of_each_three():
    tracks = Tracks(tiny(POOLED | {"data.pool": 1, "data.signals": "readings"}))
    rows = readings(9)
    kept = np.array(list(map(tracks.start_clip(), rows)))
    expected = np.column_stack([rows, np.linalg.norm(rows, axis=1)])[1:]
    found = tracks.scaled(kept[None], tracks.signals.fitted([kept]))[0]
    np.testing.assert_allclose(found, (expected - expected.mean(0)) / expected.std(0), atol=1e-5)


def test_a_stream_and_an_export_agree_with_predict():
    predictor, rows = untrained(POOLED, preprocessing=UNSCALED, frame_spacing=0.2, frame_stride=4), readings(29)
    rows[6:11, 1] = np.nan
    expected = [numbers(each) for each in predictor.predict(rows) if each.frame % 4 == 0]
    stream = predictor.stream(wait=False)
    np.testing.assert_allclose(numbers([stream.push(row) for row in rows][-1]), expected[-1], atol=1e-5)
    network, given = predictor._network, predictor.inputs(rows)
    assert given["frames"].shape == (1, 8, 4, 3)
    weights = {name: np.asarray(array) for name, array in network.weights.items()}
    session = onnxruntime.InferenceSession(convert(network.record, weights, {}))
    np.testing.assert_allclose(session.run(None, given)[0][0], expected, atol=1e-4)
