# Table 3 of the IntroGAN paper's supplement: how exemplars are chosen.
benchmark: [mnist-2cls, fmnist-2cls, svhn-2cls]
strategy: [introgan]
profile: paper
order: 1
vary:
  exemplar_choice: [image-kmeans, feature-kmeans, random]
slurm: {gpus: 1}
