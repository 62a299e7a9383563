# Table 4 of the IntroGAN paper's supplement: the number of exemplars, published with min selection.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls]
strategy: [introgan]
profile: paper
order: 1
set:
  selection: min
vary:
  exemplars: [1, 5, 20, 100]
slurm: {gpus: 1}
