# Table 6 of the IntroGAN paper's supplement: the prototype at test.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls]
strategy: [introgan]
profile: paper
order: 1
vary:
  prototype: [fixed, multi, relative]
slurm: {gpus: 1}
