"""DDGR (Gao and Liu 2023): replay from a diffusion model whose sampling the classifier guides."""

import math
from typing import Annotated, Any, Literal

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor
from torch.nn import functional as F

from clgen_bench import ClassInitialisation, ClassRows, GenerativeReplay, Strategy, UserError

try:
    from diffusers import DDPMScheduler, UNet2DModel
except ModuleNotFoundError:
    raise UserError("ddgr needs diffusers; install it with: pip install 'diffusers>=0.30'") from None


class DDGR(Strategy):
    class Settings(Strategy.Settings):
        unet_width: Annotated[int, Field(gt=0, le=1024, multiple_of=8)] = 128
        """Channels of the U-Net's outermost level."""
        unet: Literal["full", "small"] = "full"
        """small has two levels of one block, without attention, on 2x2 blocks of pixels."""
        prediction: Literal["epsilon", "v_prediction"] = "epsilon"
        """What the U-Net predicts: the noise, or the velocity, which needs far fewer steps."""
        diffusion_lr: PositiveFloat = 1e-4
        """The U-Net's rate."""
        noise_levels: Annotated[int, Field(ge=2, le=10**6)] = 4000
        """Steps of the cosine noise schedule."""
        sampling_steps: Annotated[int, Field(ge=2)] = 250
        """Steps in drawing an image."""
        guidance: NonNegativeFloat = 1.0
        """Scale of the classifier's gradient in sampling."""
        replay_images: PositiveInt | None = None
        """Draw only this many of each old class, and repeat them; null for a whole class."""

        @model_validator(mode="after")
        def _steps_fit(self) -> Any:
            if self.sampling_steps > self.noise_levels:
                raise ValueError("sampling_steps cannot be more than noise_levels")
            return self

    settings: Settings
    profiles = {
        "paper": {"iterations": 15_000},
        "fast": {
            "iterations": 1000,
            "noise": 0.3,
            "unet": "small",
            "unet_width": 24,
            "prediction": "v_prediction",
            "diffusion_lr": 4e-3,
            "average": 0.99,
            "sampling_steps": 15,
            "replay_images": 400,
        },
        "smoke": {"unet": "small", "unet_width": 8, "sampling_steps": 2, "replay_images": 4},
    }
    temporary = ("noising", "velocity")
    rehearsal_images = 1

    def build(self) -> None:
        self.model = self.make_classifier()
        small, width = self.settings.unet == "small", self.settings.unet_width
        self.block = 2 if small else 1
        side = max(self.shape[1:])
        levels = 2 if small else 3 if side <= 28 else max(4, math.ceil(math.log2(side / 4)))
        attention = ["Attn" if level >= max(1, levels - 3) and not small else "" for level in range(levels)]
        self.unet = UNet2DModel(
            in_channels=self.shape.channels * self.block**2,
            out_channels=self.shape.channels * self.block**2,
            block_out_channels=(width, *[2 * width] * (levels - 1)),
            down_block_types=tuple(f"{kind}DownBlock2D" for kind in attention),
            up_block_types=tuple(f"{kind}UpBlock2D" for kind in reversed(attention)),
            layers_per_block=1 if small else 2,
            add_attention=not small,
            attention_head_dim=width // 2,
            norm_num_groups=width // 4,
            class_embed_type="identity",
        )
        self.class_codes = ClassRows(4 * width, bound=1)
        self.plugins += [GenerativeReplay(distinct=self.settings.replay_images), ClassInitialisation()]

    def schedule(self) -> DDPMScheduler:
        levels, prediction = self.settings.noise_levels, self.settings.prediction
        return DDPMScheduler(levels, beta_schedule="squaredcos_cap_v2", prediction_type=prediction, clip_sample=True)

    def begin(self) -> None:
        schedule = self.schedule()
        self.noising, self.velocity = schedule.add_noise, schedule.get_velocity
        # The released AdamW has no weight decay, which makes it Adam.
        self.unet_optimizer = self.adam(self.unet, self.class_codes, lr=self.settings.diffusion_lr, betas=(0.9, 0.999))

    def predict(self, noisy: Tensor, levels: Tensor, labels: Tensor) -> Tensor:
        _, height, width = self.shape
        unit = self.block << (len(self.unet.down_blocks) - 1)  # the U-Net cannot halve an odd side
        blocks = F.pixel_unshuffle(F.pad(noisy, (0, -width % unit, 0, -height % unit)), self.block)
        predicted = F.pixel_shuffle(self.unet(blocks, levels, self.class_codes(labels)).sample, self.block)
        return predicted[..., :height, :width].float()

    def step(self, images: Tensor, labels: Tensor) -> None:
        noise, levels = torch.randn_like(images), torch.randint_like(labels, self.settings.noise_levels)
        predicted = self.predict(self.noising(images, noise, levels), levels, labels)
        target = noise if self.settings.prediction == "epsilon" else self.velocity(images, noise, levels)
        self.minimize(F.mse_loss(predicted, target), self.unet_optimizer)
        super().step(images, labels)

    def draw(self, labels: Tensor) -> Tensor:
        schedule = self.schedule()
        schedule.set_timesteps(self.settings.sampling_steps)
        signal = [*schedule.alphas_cumprod[schedule.timesteps].tolist(), 1.0]
        images = torch.randn(len(labels), *self.shape, device=self.device)
        for index, level in enumerate(schedule.timesteps):
            now, after = signal[index : index + 2]
            variance = (1 - after) / (1 - now) * (1 - now / after)
            pull = self.settings.guidance * variance * self.class_gradient(images, labels)
            images = schedule.step(self.predict(images, level, labels), level, images).prev_sample + pull
        return images.clamp(-1, 1)

    def class_gradient(self, images: Tensor, labels: Tensor) -> Tensor:
        """Of log p(label | image)."""
        with torch.enable_grad():
            images = images.detach().requires_grad_()
            return torch.autograd.grad(-F.cross_entropy(self.model(images), labels, reduction="sum"), images)[0]

    def departure(self) -> str:
        return f"a U-Net of width {self.settings.unet_width}"
