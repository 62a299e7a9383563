benchmark: fmnist-2cls
strategy: introgan
seed: [0, 1, 2]
