"""int8 on weights with the outliers of trained models, against fp8 with a scale for each row."""

import pytest
from conftest import needs_gpu

from hardened import KINDS, config_of, measure


def assert_int8_beats_fp8(config, kind, device):
    errors = measure(config, kind, 1, device, ["int8"])
    assert errors["int8"] <= 0.6 * errors["rows:fp8"]


@pytest.mark.parametrize("kind", ["everything", "pruned", "lone-row", "spiking-neurons"])
def test_in_the_simulator(kind):
    assert_int8_beats_fp8(config_of(256, 2), kind, "sim")


@needs_gpu
@pytest.mark.parametrize("kind", KINDS)
def test_on_a_gpu(kind):
    assert_int8_beats_fp8(config_of(256, 4), kind, "cuda")
