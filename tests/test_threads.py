import os
from unittest.mock import patch

import joblib
import pytest
import torch

from clgen_bench.threads import fit_threads, shorten_spinning


@pytest.mark.parametrize(
    ("given", "expected"), [({}, "300"), ({"GOMP_SPINCOUNT": "5"}, "5"), ({"OMP_WAIT_POLICY": "active"}, None)]
)
def test_threads_spin_briefly_unless_the_user_has_chosen(given, expected):
    with patch.dict(os.environ, given, clear=True):
        shorten_spinning()
        assert os.environ.get("GOMP_SPINCOUNT") == expected


@pytest.mark.parametrize(("variable", "limit", "expected"), [("", 2, 2), ("", 8, 3), ("3", 2, 3)])
def test_a_containers_limit_caps_the_threads_unless_the_user_has_chosen(variable, limit, expected, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    monkeypatch.setattr(joblib, "cpu_count", lambda: limit)
    torch.set_num_threads(3)
    try:
        assert fit_threads() == torch.get_num_threads() == expected
    finally:
        torch.set_num_threads(1)
