# Table 6 of the IntroGAN paper's supplement, in the fast profile.
benchmark: fmnist-2cls
strategy: introgan
vary:
  prototype: [fixed, multi, relative]
