# TA-ACC in the supplement of He, Wang, Shan and Chen (2024), "Introspective GAN": Table 5, and for subset Table 11.
fmnist-2cls: {introgan: 88.17, mergan-jtr: 82.93, dgr: 68.35, subset: 92.47}
mnist-2cls: {introgan: 97.41, mergan-jtr: 97.66, dgr: 89.88, subset: 99.12}
