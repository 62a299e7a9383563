"""The paper's equations, transcribed without a thought for speed: eager, float32, default memory layout.

It shares no code with the package. Each class takes its first weights from one of our 28x28 strategies.
"""

import torch
from torch.nn import functional as F


def copies(*tensors):
    return [tensor.detach().clone(memory_format=torch.contiguous_format).requires_grad_() for tensor in tensors]


def adam(weights):
    return torch.optim.Adam(weights, lr=2e-4, betas=(0.5, 0.999))


def descend(loss, optimizer):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss.detach(), [weight.grad.clone() for weight in optimizer.param_groups[0]["params"]]


def trunk(weights, x):
    w1, b1, w2, b2, w3, b3 = weights
    x = F.leaky_relu(F.conv2d(x, w1, b1, stride=2, padding=2), 0.2)
    x = F.leaky_relu(F.conv2d(x, w2, b2, stride=2, padding=2), 0.2)
    return F.conv2d(x, w3, b3, stride=2, padding=2).permute(0, 2, 3, 1).flatten(1)


def head(weights, features):
    return F.linear(F.leaky_relu(features, 0.2), weights[0], weights[1].flatten())


def generate(weights, z, y=None):
    w0, b0, *label_rows, w1, b1, w2, b2, w3, b3 = weights
    if label_rows:
        z, w0 = torch.cat([z, F.one_hot(y, len(label_rows[0]))], 1), torch.cat([w0, label_rows[0].T], 1)
    x = F.relu(F.linear(z, w0, b0)).view(len(z), 4, 4, -1).permute(0, 3, 1, 2).contiguous()
    x = F.relu(F.conv_transpose2d(x, w1, b1, stride=2, padding=2))
    x = F.relu(F.conv_transpose2d(x, w2, b2, stride=2, padding=2, output_padding=1))
    return torch.tanh(F.conv_transpose2d(x, w3, b3, stride=2, padding=2, output_padding=1))


def loss_g(fake_logits):
    return F.softplus(-fake_logits).mean()


def loss_d(real_logits, fake_logits):
    return (F.softplus(-real_logits).mean() + F.softplus(fake_logits).mean()) / 2


class Conditional:
    def __init__(self, strategy):
        self.classes = strategy.classes
        self.g = copies(*strategy.generator.parameters())
        self.f = copies(*strategy.model.trunk.parameters())
        self.d = copies(*strategy.critic.parameters())
        self.adam_g, self.adam_d = adam(self.g), adam(self.f + self.d)

    def fakes(self, count):
        y = torch.randint(self.classes, (count,))
        return generate(self.g, torch.randn(count, 100), y), y


class IntroGAN(Conditional):
    def __init__(self, strategy):
        super().__init__(strategy)
        self.exemplars = (strategy.model.memory.data.images / 127.5 - 1).contiguous()

    def scores(self, features):
        exemplars = trunk(self.f, self.exemplars)
        distances = torch.cdist(features, exemplars).square().view(len(features), self.classes, -1)
        return -0.01 * distances.max(2).values

    def step(self, batch, next_batch):
        """The loss and the gradients of each update."""
        x, labels = batch
        fakes, y = self.fakes(len(x))
        fake = trunk(self.f, fakes)
        first = descend(loss_g(head(self.d, fake)) + 0.1 * F.cross_entropy(self.scores(fake), y), self.adam_g)

        with torch.no_grad():
            fakes, _ = self.fakes(len(x))
        real = trunk(self.f, x)
        adversarial = loss_d(head(self.d, real), head(self.d, trunk(self.f, fakes)))
        return [first, descend(adversarial + F.cross_entropy(self.scores(real), labels), self.adam_d)]


class MeRGANJTR(Conditional):
    def __init__(self, strategy):
        super().__init__(strategy)
        self.c = copies(*strategy.model.head.parameters())
        self.adam_c = adam(self.f + self.c)

    def step(self, batch, next_batch):
        x, _ = batch
        fakes, y = self.fakes(len(x))
        fake = trunk(self.f, fakes)
        first = descend(loss_g(head(self.d, fake)) + 0.1 * F.cross_entropy(head(self.c, fake), y), self.adam_g)

        with torch.no_grad():
            fakes, _ = self.fakes(len(x))
        second = descend(loss_d(head(self.d, trunk(self.f, x)), head(self.d, trunk(self.f, fakes))), self.adam_d)

        x, labels = next_batch
        return [first, second, descend(F.cross_entropy(head(self.c, trunk(self.f, x)), labels), self.adam_c)]


class DGR:
    def __init__(self, strategy):
        self.old_classes, self.ratio = strategy.old_classes, strategy.settings.ratio
        self.g, self.d, self.s = (
            copies(*net.parameters()) for net in (strategy.generator, strategy.discriminator, strategy.model)
        )
        self.adam_g, self.adam_d, self.adam_s = adam(self.g), adam(self.d), adam(self.s)

    @staticmethod
    def network(weights, x):
        return head(weights[6:], trunk(weights[:6], x))

    def step(self, batch, next_batch):
        x, labels = batch
        first = descend(loss_g(self.network(self.d, generate(self.g, torch.randn(len(x), 100)))), self.adam_g)

        with torch.no_grad():
            fakes = generate(self.g, torch.randn(len(x), 100))
        second = descend(loss_d(self.network(self.d, x), self.network(self.d, fakes)), self.adam_d)

        weights = torch.where(labels < self.old_classes, 1 - self.ratio, self.ratio) if self.old_classes else 1
        losses = F.cross_entropy(self.network(self.s, x), labels, reduction="none")
        return [first, second, descend((weights * losses).mean(), self.adam_s)]


NAIVE = {"introgan": IntroGAN, "mergan-jtr": MeRGANJTR, "dgr": DGR}
