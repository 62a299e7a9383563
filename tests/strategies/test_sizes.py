import pytest
import torch

from clgen_bench import ImageShape
from clgen_bench.config.layers import Profile
from clgen_bench.config.registry import STRATEGIES
from clgen_bench.learners.stand_in import stand_in
from clgen_bench.runs.methods import find_strategy


@pytest.mark.parametrize("shape", [ImageShape(1, 8, 8), ImageShape(3, 9, 51)], ids=str)
@pytest.mark.parametrize("name", [*STRATEGIES.installed(), "avalanche:GenerativeReplay"])
def test_it_classifies_and_draws_at_any_height_and_width(name, shape):
    method, benchmark = find_strategy(name), stand_in(shape, [2, 2], per_class=3)
    given = {"iterations": 1, "batch_size": 2, "width": 2, "shift": 1, "precision": "float32"}
    settings = method.configure(Profile.of_size("smoke", 32), given).settings
    learner, data = method.create(shape, 4, settings, 0, torch.device("cpu")), benchmark.test_images(range(4))
    learner.as_strategy().train(benchmark.train_stream)
    assert learner.score_classes(data, 4).shape == (12, 4)
    if method.draws:
        assert learner.draw_bytes(data.labels[::3], shape).shape == (4, *shape)
