# Give --data-dir if you have the data already.
benchmark: cifar10-2cls
strategy:
  - introgan
  - mergan-jtr
  - dgr
  - introgan-plus
  - slda
  - er
  - joint
  - finetune
  - {name: slda, set: {backbone: "timm:resnet18.a1_in1k", pretrained: true, freeze: true}}
