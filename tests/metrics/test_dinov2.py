import numpy as np
import pytest
import timm
import torch
from PIL import Image

from clgen_bench import FidSettings, UserError
from clgen_bench.metrics.dinov2 import Dinov2
from clgen_bench.metrics.extractors import Extractor

NOISE = torch.randint(256, (1, 28, 28), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
GREY = torch.stack([NOISE, torch.full_like(NOISE, 255).tril()])


def extractor(name):
    return Extractor(FidSettings(extractor=name), torch.device("cpu"))


@pytest.fixture(scope="module")
def small():
    return extractor("dinov2:small")


def test_the_plain_name_is_the_large_model_at_224_pixels():
    assert Dinov2.parse("dinov2") == ("vit_large_patch14_dinov2.lvd142m", 224)
    assert Dinov2.parse("dinov2:timm/vit_base_patch14_reg4_dinov2@98") == ("vit_base_patch14_reg4_dinov2", 98)


def test_features_are_the_class_token_of_pillows_bicubic_enlargement(small):
    assert (small.definition["model"], small.definition["input_size"]) == ("vit_small_patch14_dinov2.lvd142m", 224)
    network = timm.create_model(small.definition["model"], pretrained=True, img_size=224).eval()
    enlarged = [Image.fromarray(each[0].float().numpy()).resize((224, 224), Image.BICUBIC) for each in GREY]
    pixels = torch.tensor(np.array(enlarged)).clamp(0, 255)[:, None] / 255
    mean, spread = (torch.tensor(network.pretrained_cfg[key]).view(3, 1, 1) for key in ("mean", "std"))
    with torch.no_grad():
        expected = network.forward_features((pixels - mean) / spread)[:, 0]
    torch.testing.assert_close(small(GREY), expected, atol=1e-2, rtol=0)


def test_the_hugging_face_model_agrees_with_timms(small):
    pytest.importorskip("transformers")
    theirs = extractor("dinov2:facebook/dinov2-small")
    assert theirs.definition["model"] == "facebook/dinov2-small"
    # The two libraries resample the position embedding differently.
    ours = small(GREY)
    assert (theirs(GREY) - ours).norm(dim=1).max() < 0.5 * (ours[0] - ours[1]).norm()


@pytest.mark.parametrize(
    ("name", "message"),
    [("dinov2:smal", "did you mean 'small'"), ("dinov2@100", "multiple of 14"), ("dinov2:small@big", "of the form")],
)
def test_a_mistyped_name_is_explained(name, message):
    with pytest.raises(UserError, match=message):
        extractor(name)
