# CIFAR-10 (Krizhevsky), in the five orders of the other ten-class benchmarks.
name: cifar10-2cls
dataset: {kind: cifar10}
image_size: 32
classes_per_experience: 2
mirror: true
orders:
  - [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
  - [1, 5, 9, 4, 2, 6, 8, 7, 0, 3]
  - [7, 2, 4, 3, 9, 5, 6, 8, 1, 0]
  - [3, 1, 5, 9, 7, 2, 4, 6, 0, 8]
  - [5, 3, 1, 0, 6, 9, 7, 4, 8, 2]
