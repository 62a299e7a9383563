# The paper's schedule in full. To measure each run's images as the fast runs' are, give afterwards:
#   clgen-bench score RUN --fid resnet18 --set fid.samples=1000
benchmark: fmnist-2cls
strategy: [introgan, mergan-jtr, dgr]
profile: paper
set: {fid.extractor: none}
