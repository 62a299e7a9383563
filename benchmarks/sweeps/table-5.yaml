# Table 5 of the IntroGAN paper's supplement: initialisation.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls]
strategy: [introgan, mergan-jtr, dgr]
profile: paper
order: 1
vary:
  init: [random-all, random-exclusive, improved]
slurm: {gpus: 1}
