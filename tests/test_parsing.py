from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, StrictInt

from clgen_bench import Settings, UserError
from clgen_bench.config.layers import resolve
from clgen_bench.config.parsing import parse_assignments
from clgen_bench.sweeps.grid import read_sweep


class Buffer(BaseModel):
    size: int = 1
    name: str = ""


class Own(Settings):
    steps: int | Literal["auto"] | None = None
    milestones: tuple[StrictInt, ...] = ()
    buffer: Buffer = Buffer()


def settings(*assignments):
    return resolve(Own, parse_assignments(list(assignments)))


@given(st.integers(2, 10**5), st.sampled_from(["{:_}", "{}.0", "{:.6e}", "{:.6E}", "+{}"]))
def test_an_integer_may_be_spelled_as_any_whole_number(number, spelling):
    text = spelling.format(number)
    own, protocol = settings(
        f"iterations={text}",
        f"steps={text}",
        f"milestones=[1,{text}]",
        f"buffer.size={text}",
        f"images_per_class={text}",
    )
    values = (own.iterations, own.steps, own.milestones[1], own.buffer.size, protocol.images_per_class)
    assert {(type(value), value) for value in values} == {(int, number)}


def test_text_that_looks_like_a_number_stays_text():
    own, protocol = settings("buffer={size: 1e4, name: 1e4}", "class_order=[1e4, 2.0]")
    assert (own.buffer.size, own.buffer.name, protocol.class_order) == (10_000, "1e4", ["1e4", "2.0"])


@pytest.mark.parametrize("text", ["1.5", "1e-4", "1e99", "inf", "nan", "10,000"])
def test_what_is_no_exact_whole_number_is_refused(text):
    with pytest.raises(UserError, match=f"iterations={text} is not valid"):
        settings(f"iterations={text}")


def sweep(line):
    Path("s.yaml").write_text(f"benchmark: fmnist-2cls\nstrategy: er\n{line}\n")
    return read_sweep(Path("s.yaml"), {}, {}, [])


@pytest.mark.parametrize(("line", "orders"), [("", [1]), ("order: all", [1, 2, 3, 4, 5]), ("order: 2, 3", [2, 3])])
def test_a_sweep_runs_the_orders_that_it_names(line, orders):
    assert [request.order for request in sweep(line).requests()] == orders


@pytest.mark.parametrize("key", ["order", "seed", "profile", "out"])
def test_a_blank_key_of_a_sweep_is_refused(key):
    with pytest.raises(UserError, match=rf"s.yaml: {key}.* has no value"):
        sweep(f"{key}:")
