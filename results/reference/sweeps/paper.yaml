# The paper's schedule in full. The standard Inception and 10,000 samples are the profile's own: drop `set` for those.
benchmark: fmnist-2cls
strategy: [introgan, mergan-jtr, dgr]
profile: paper
set: {fid.extractor: inception-tv, fid.samples: 1000}
