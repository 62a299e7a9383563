from itertools import count

import pytest

from tests.reports.fabricated import fabricate


@pytest.fixture
def add(tmp_path):
    """Fabricates a run below runs/."""
    numbers = count()
    return lambda *arguments, **options: fabricate(tmp_path / f"runs/{next(numbers)}", *arguments, **options)
