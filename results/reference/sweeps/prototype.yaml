# Table 6 of the IntroGAN paper's supplement: with all exemplars in each step, as published, and with fast's two.
benchmark: fmnist-2cls
vary:
  prototype: [fixed, multi, relative]
strategy:
  - {name: introgan, set: {exemplars_per_step: null, fid.extractor: none}}
  - introgan
