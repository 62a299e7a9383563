import pytest

from clgen_bench.errors import unknown

NAMES = ["intronet", "introgan-plus", "introgan", "er", "derpp", "paper", "validation", "mnist-2cls", "fmnist-2cls"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("IntroGAN", "introgan"),
        ("IntroGAN_plus", "introgan-plus"),
        ("intro", "introgan"),
        ("ER", "er"),
        ("der", "derpp"),
        ("papr", "paper"),
        ("val", "validation"),
        ("fmnist", "fmnist-2cls"),
    ],
)
def test_a_close_name_is_suggested(typed, meant):
    assert f"did you mean {meant!r}?" in str(unknown("name", typed, NAMES))


@pytest.mark.parametrize("typed", ["ewc", "cifar", "", "p"])
def test_a_far_name_gets_the_choices_and_no_suggestion(typed):
    assert str(unknown("name", typed, NAMES)) == f"unknown name {typed!r}. Choices: {', '.join(NAMES)}"
