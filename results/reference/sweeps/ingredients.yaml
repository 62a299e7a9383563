# The fast profile with one ingredient after another put back to the paper's value.
benchmark: fmnist-2cls
set: {fid.extractor: none}
strategy:
  - mergan-jtr
  - {name: mergan-jtr, set: {noise: 0}}
  - {name: mergan-jtr, set: {alpha: 0.1}}
  - {name: mergan-jtr, set: {average: 0}}
  - {name: mergan-jtr, set: {noise: 0, alpha: 0.1, average: 0}}
  - {name: mergan-jtr, set: {replay_per_class: 100}}
  - dgr
  - {name: dgr, set: {noise: 0}}
  - {name: dgr, set: {average: 0}}
  - {name: dgr, set: {replay_per_class: 100}}
