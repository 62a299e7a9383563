from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from clgen_bench import Settings, UserError, define_benchmark
from clgen_bench.config.layers import Profile, configure
from clgen_bench.data.benchmarks import find_benchmark
from clgen_bench.data.fitting import fitted
from clgen_bench.data.published import PUBLISHED
from clgen_bench.reports.panels import _contact_sheet
from clgen_bench.reports.run import Run
from clgen_bench.store.folder import RunFolder
from tests.support import coded_definition, coded_pair


def striped(widths, image_size=8, **options):
    """From pictures that are 8 high, with a dark, a middling and a bright third."""
    rows = [np.array([40, 120 + n, 250], np.uint8).repeat(width // 3) for n, width in enumerate(widths)]
    images = [Image.fromarray(np.tile(row, (8, 1))) for row in rows]
    pair = (images, np.arange(len(images)) % 2)
    data = define_benchmark("striped", pair, image_size=image_size, classes_per_experience=1, **options).load()
    return np.asarray(data.train.images)[0, 0]


def test_each_fit_keeps_what_it_says():
    crop, stretch, pad = (striped([24] * 4, fit=fit) for fit in ("crop", "stretch", "pad"))
    assert np.ptp(crop) == 0 and 120 <= crop.max() < 124
    assert (stretch[:, 0] < 50).all() and (stretch[:, -1] == 250).all()
    assert not pad[:2].any() and not pad[5:].any() and (pad[2:5] == stretch[0]).all()
    assert (striped([24] * 4, fit="pad", background="white")[0] == 255).all()
    assert striped([24] * 4, image_size=(8, 24))[3, 16:].tolist() == [250] * 8


def test_a_crop_of_over_half_of_a_typical_image_must_be_asked_for():
    with pytest.raises(UserError, match=r"would drop 67% of a typical image.*fit: pad"):
        striped([24, 24, 24, 9])
    assert striped([9, 9, 9, 240]).shape == (8, 8)
    assert striped([18] * 4, image_size=(8, 9)).shape == (8, 9)  # exactly half
    with pytest.raises(UserError, match="would drop 75%"):
        define_benchmark("arrays", coded_pair([4] * 4, size=32), image_size=(8, 32), classes_per_experience=1)


@given(
    st.tuples(*[st.integers(1, 700)] * 2),
    st.tuples(*[st.integers(8, 256)] * 2),
    st.sampled_from(["crop", "pad", "stretch"]),
)
def test_any_picture_fits_any_size(own, size, fit):
    pixels = np.asarray(fitted(Image.new("L", own, 200), size, fit, "black", Image.Resampling.BICUBIC))
    assert pixels.shape == size and pixels.max() == 200
    assert fit == "pad" or pixels.min() == 200


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("96", 96),
        ("96.0", 96),
        ("[32, 32]", 32),
        ("['8', 256]", (8, 256)),
        ("7", "from 8 to 256"),
        ("[32, 257]", "from 8 to 256"),
        ("96x64", r"\[HEIGHT, WIDTH\]"),
        ("[3, 32, 32]", r"\[HEIGHT, WIDTH\]"),
        ("32.5", "image_size=32.5 is not valid"),
    ],
)
def test_sizes_as_people_type_them(typed, expected):
    Path("a.yaml").write_text(f"dataset: {{kind: mnist}}\nimage_size: {typed}\nclasses_per_experience: 2")
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            find_benchmark("a.yaml")
    else:
        assert find_benchmark("a.yaml").image_size == expected


@pytest.mark.parametrize(("size", "rate"), [(8, 1), (32, 2), ((32, 32), 2), (40, 2), (128, 3), (96, 4), ((48, 96), 5)])
def test_a_strategy_gets_its_defaults_for_the_nearest_size_under_those_for_the_size_itself(size, rate):
    own = {f"fast/{key}": {"lr": lr} for key, lr in {"96": 4, "48x96": 5, "28": 1, "32": 2, "64": 3}.items()}
    assert configure(Settings, own, Profile.of_size("fast", size), {}).settings.lr == rate


def test_a_published_dataset_takes_another_size(monkeypatch):
    small = coded_definition().load()
    monkeypatch.setattr(type(PUBLISHED["mnist"]), "load", lambda *_: small)
    Path("a.yaml").write_text("dataset: {kind: mnist}\nimage_size: 40\nclasses_per_experience: 2")
    data = find_benchmark("a.yaml").load()
    assert data.image_shape == (1, 40, 40)
    assert np.array_equal(data.test.images.mean((1, 2, 3)) // 24, small.test.labels)


def test_wide_images_go_through_the_preview_a_run_and_its_report(cli, tiny):
    source = f"{{kind: npz, path: {Path(tiny).with_suffix('.npz')}}}"
    Path("a.yaml").write_text(f"dataset: {source}\nimage_size: [12, 20]\nclasses_per_experience: 3")
    assert "12x20 grey" in cli("data", "show", "a.yaml").out
    assert not cli("run", "--benchmark", "a.yaml", "--strategy", "introgan", "--profile", "smoke", "--out", "run").code
    folder = RunFolder(Path("run"))
    sheet, grid = _contact_sheet(Run.read(folder)), np.asarray(Image.open(folder.grid_file(2)))
    assert sheet.shape == (2 * 12, 6 * 20, 3)
    assert np.array_equal(sheet[12:, 100:, 0], grid[60:, :20])
