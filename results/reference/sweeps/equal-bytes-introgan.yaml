# IntroGAN with the paper's networks, whose bytes are introgan-plus's limit.
benchmark: fmnist-2cls
strategy: introgan
set: {width: 64}
