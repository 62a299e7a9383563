# Table 11 of the IntroGAN paper's supplement: IntroGAN against real images in the same memory.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls, dogs-10cls]
strategy: [introgan, subset]
profile: paper
order: all
slurm: {gpus: 1}
