"""MeRGAN-RA (Wu et al. 2018): the GAN learns new classes only, and old ones are aligned with its predecessor."""

from pydantic import NonNegativeFloat
from torch import Tensor

from clgen_bench import frozen_copy
from clgen_strategies.mergan_jtr import MeRGANJTR


class MeRGANRA(MeRGANJTR):
    class Settings(MeRGANJTR.Settings):
        alignment: NonNegativeFloat = 1e-3
        """Weight (lambda) of the squared difference from the previous generator's images."""

    settings: Settings
    profiles = MeRGANJTR.profiles | {"paper/32": {"alignment": 1e-2}}
    temporary = ("teacher",)

    def begin(self) -> None:
        super().begin()
        self.teacher = frozen_copy(self.generator)

    def gan_step(self, images: Tensor) -> None:
        new_images, _ = self.random_batch(self.data)
        super().gan_step(new_images)

    def fakes(self) -> tuple[Tensor, Tensor, Tensor | float]:
        new = self.random_labels(low=self.old_classes)
        fakes = self.draw(new)
        if not self.old_classes:
            return fakes, new, 0.0
        old, noise = self.random_labels(high=self.old_classes), self.generator.noise(len(new))
        # With batch norm's running statistics, as the teacher draws and as replay will.
        drift = self.generator.eval()(noise, old) - self.teacher(noise, old)
        self.generator.train()
        return fakes, new, self.settings.alignment / 2 * drift.square().sum()
