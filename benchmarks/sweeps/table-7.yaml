# Table 7 of the IntroGAN paper's supplement: selection in training.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls]
strategy: [introgan]
profile: paper
order: 1
vary:
  selection: [none, mean, random, max, min]
slurm: {gpus: 1}
