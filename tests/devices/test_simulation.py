"""The rules that the simulation imitates. Where there is a real GPU, these tests hold it to the same ones."""

import copy

import pytest
import torch
from torch.nn import functional as F

from tests.support import on_device

NAMES = {"torch": torch, "F": F, "copy": copy}


def evaluated(code, gpu):
    here = torch.ones(2, 2)
    return eval(code, NAMES | {"gpu": gpu, "here": here, "there": here.to(gpu), "rows": torch.tensor([0, 1])})


@pytest.mark.parametrize(
    "code",
    [
        "there + here",
        "there @ here",
        "torch.cat([there, here])",
        "torch.stack([there.sum(), here.sum()])",
        "F.cross_entropy(there, rows)",
        "here[rows.to(gpu)]",
        "there.__setitem__(rows, here)",
        "here.sum().add_(there.sum())",
        "there.numpy()",
        "torch.rand(2, device=gpu, generator=torch.Generator())",
        "torch.nn.Linear(2, 2)(there)",
    ],
)
def test_what_a_gpu_refuses(gpu, code):
    with pytest.raises((RuntimeError, TypeError), match=r"cuda|device"):
        evaluated(code, gpu)


@pytest.mark.parametrize(
    ("code", "kind"),
    [
        ("there * here.sum()", "cuda"),
        ("there[rows].T", "cuda"),
        ("there.copy_(here)", "cuda"),
        ("here.type_as(there)", "cuda"),
        ("torch.as_tensor(here, device=gpu)", "cuda"),
        ("copy.deepcopy(there)", "cuda"),
        ("torch.nn.Linear(2, 2).to(gpu)(there)", "cuda"),
        ("(there.requires_grad_().sum().backward(), there.grad)[1]", "cuda"),
        ("(torch.as_tensor(here, device=gpu), here)[1]", "cpu"),
        ("here.copy_(there)", "cpu"),
        ("here.expand_as(there)", "cpu"),
        ("torch.tensor([there.sum()])", "cpu"),
        ("torch.zeros_like(there, device='cpu')", "cpu"),
        ("there.cpu()", "cpu"),
    ],
)
def test_where_a_result_is(gpu, code, kind):
    assert evaluated(code, gpu).device.type == kind


@pytest.mark.parametrize("code", ["torch.rand(9, device=gpu)", "F.dropout(there.repeat(9, 9))", "there.normal_()"])
def test_it_has_random_numbers_of_its_own(gpu, code):
    host, own = torch.get_rng_state(), torch.cuda.get_rng_state()
    first, second = evaluated(code, gpu), evaluated(code, gpu)
    torch.cuda.set_rng_state(own)
    assert first.tolist() == evaluated(code, gpu).tolist() != second.tolist()
    assert torch.equal(torch.get_rng_state(), host)


def test_its_autocast_leaves_the_cpu_alone(gpu):
    with torch.autocast(gpu, torch.bfloat16):
        assert evaluated("(there @ there).dtype, (here @ here).dtype", gpu) == (torch.bfloat16, torch.float32)


def test_mps_has_no_float64():
    with on_device("mps") as gpu:
        assert evaluated("there.cpu().double().float().to(gpu)", gpu).is_mps
        with pytest.raises((RuntimeError, TypeError), match="float64"):
            evaluated("there.double()", gpu)
