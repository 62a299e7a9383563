"""An untrained Inception, and images as torch-fidelity wants them."""

from unittest.mock import patch

import torch
from torch_fidelity.feature_extractor_inceptionv3 import FeatureExtractorInceptionV3


def randomised(network):
    """Untrained, but with batch norms that do something and activations that do not die out."""
    torch.manual_seed(0)
    for module in network.modules():
        if isinstance(module, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(module.weight)
        if isinstance(module, torch.nn.BatchNorm2d):
            for tensor in (module.weight.data, module.running_var):
                tensor.uniform_(0.8, 1.2)
            module.running_mean.normal_(0, 0.1)
    return network.eval()


def write_untrained_inception(path):
    with patch.object(torch, "load"), patch.object(FeatureExtractorInceptionV3, "load_state_dict"):
        network = randomised(FeatureExtractorInceptionV3("inception", ["2048"], "unread"))
    torch.save(network.state_dict(), path)
    return str(path)


class Images(torch.utils.data.TensorDataset):
    def __getitem__(self, row):
        return self.tensors[0][row].repeat(3, 1, 1)
