import array
import json
import os
import random
import subprocess
from collections import Counter, defaultdict, deque
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from clgen_bench import UserError
from clgen_bench.checkpoints.capture import capture
from clgen_bench.checkpoints.restore import restore

KEYS = st.none() | st.booleans() | st.integers() | st.text(max_size=3)
PLAIN = st.recursive(
    KEYS | st.floats(allow_nan=False),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(KEYS, inner) | st.sets(KEYS),
    max_leaves=12,
)


def round_trip(value, live=None):
    snapshot = capture({"x": value})
    snapshot.tree = json.loads(json.dumps(snapshot.tree))
    return restore(snapshot, {"x": live}, torch.device("cpu"))["x"]


@given(PLAIN, PLAIN)
def test_plain_data_comes_back_whatever_was_there(value, live):
    assert round_trip(value, live) == value


def test_containers_keep_their_kinds():
    live = [defaultdict(list), Counter(a=5), deque(maxlen=2)]
    lists, counts, recent = round_trip([defaultdict(list, {1: [2]}), Counter(a=1), deque([1, 2], 2)], live)
    recent.append(3)
    assert (lists[1], lists[9], counts, list(recent)) == ([2], [], Counter(a=1), [2, 3])


def test_tensors_keep_their_layout_and_what_was_shared_stays_shared():
    tensor = torch.randn(2, 3, 4, 4).contiguous(memory_format=torch.channels_last)
    first, second, array, scalar = round_trip([tensor, tensor, np.arange(3), np.float32(2)])
    assert first is second
    assert torch.equal(first, tensor)
    assert first.stride() == tensor.stride()
    assert (array.tolist(), type(scalar)) == ([0, 1, 2], np.float32)
    assert capture({"x": [tensor, tensor]}).size == tensor.nbytes


def test_a_module_takes_grown_weights_and_plain_attributes():
    grown, live = torch.nn.Linear(3, 5), torch.nn.Linear(3, 2)
    grown.seen, weight = {"classes": 5}, live.weight
    assert round_trip(grown, live) is live
    assert live.weight is weight
    assert torch.equal(live.weight, grown.weight)
    assert (live.out_features, live.seen) == (5, {"classes": 5})


@pytest.mark.parametrize(
    ("make", "draw"),
    [
        (random.Random, lambda rng: rng.random()),
        (np.random.default_rng, lambda rng: rng.random()),
        (np.random.RandomState, lambda rng: rng.rand()),
        (lambda seed: torch.Generator().manual_seed(seed), lambda rng: torch.rand(1, generator=rng)),
    ],
)
def test_random_generators_go_on_where_they_were(make, draw):
    draw(original := make(1))
    assert draw(round_trip(original, make(2))) == draw(original)


@pytest.mark.parametrize("value", [iter([]), array.array("b", [1]), Image.new("L", (2, 2)), object()])
def test_what_cannot_be_saved_is_named(value):
    with pytest.raises(UserError, match=r"cannot hold plugin\.buffer"):
        capture({"plugin": SimpleNamespace(buffer=value)})


def test_modes_frozen_weights_and_late_modules_come_back():
    frozen = torch.nn.Linear(1, 1).eval().requires_grad_(False)
    first, second = round_trip([frozen, torch.nn.Linear(2, 3)], live=[torch.nn.Linear(1, 1)])
    assert (first.training, first.weight.requires_grad) == (False, False)
    assert (second.training, second.weight.requires_grad, second.weight.shape) == (True, True, (3, 2))


def test_a_module_that_nobody_has_built_comes_back_whole():
    saved = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    saved.activation = torch.tanh
    saved(inputs := torch.randn(4, 2))
    restored = round_trip(saved.eval())
    assert (restored.state_dict().keys(), restored.activation) == (saved.state_dict().keys(), torch.tanh)
    assert torch.equal(restored(inputs), saved(inputs))


def test_what_was_one_object_and_has_become_two_comes_back_as_two():
    first, second = round_trip([torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)], live=[torch.nn.Linear(1, 1)] * 2)
    assert first.weight != second.weight


@given(
    st.sampled_from([np.uint8, np.int16, np.int64, np.float32, np.float64, bool]).flatmap(
        lambda dtype: arrays(dtype, (4, 20), elements={"allow_nan": False})
    )
)
def test_lists_of_numbers_come_back_exactly_and_count_no_more_than_their_array(numbers):
    assert repr(round_trip(numbers.tolist())) == repr(numbers.tolist())
    assert numbers.size <= capture({"x": numbers.tolist()}).size <= numbers.nbytes


@pytest.mark.parametrize(
    "node",
    [
        ["function", [f"{os.system.__module__}:system", {}], "builtins:builtin_function_or_method"],
        ["function", ["torch.serialization:load", {}], "builtins:function"],
        ["function", ["torch.nn.modules.module:torch.load", {}], "builtins:function"],
        ["partial", [["function", ["torch.nn.functional:relu", {}], "builtins:function"], None, None], ""],
        ["object", {}, f"{subprocess.__name__}:Popen"],
        ["constant", "subprocess:Popen", "builtins:type"],
        ["object", {}, "never.imported:Class"],
    ],
)
def test_a_state_cannot_name_other_code_and_a_refused_one_changes_nothing(node):
    snapshot, live = capture({"kept": [1]}), {"kept": [2]}
    snapshot.tree["x"] = node
    with pytest.raises(UserError, match="cannot restore x"):
        restore(snapshot, live, torch.device("cpu"))
    assert live == {"kept": [2]}
