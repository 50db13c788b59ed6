# TDD's published recipe on ResNet-50 with FPN. It needs a GPU and, on one, `--set batch_size=2 --set accumulate=4`
# where memory is short. The source model gets as many steps, so that it is a fair baseline.
task: detection
model:
  backbone: resnet50.tv_in1k
  size: 600
  max_size: 1333
  crop: 0
  strides: [4, 8, 16, 32, 64]
  anchor_sizes: [32, 64, 128, 256, 512]
  anchor_ratios: [0.5, 1, 2]
  pyramid_width: 256
  head_width: 1024
  roi_samples: 2
  proposals: 1000
  norm: frozen
  frozen_stride: 4
train: &loop
  steps: 25000
  batch_size: 8
  optimizer: heavy-ball
  lr: 0.01
  trunk_lr: 0.01
  weight_decay: 0.0005
  schedule: constant
  warm_up: 0.04
  ema: 0.9996
  zoom: 1
  rois: 512
adapt:
  <<: *loop
  max_images: 40000
  doubt: null
  balance_classes: false
tdd:
  restart: true
  pretraining: 0.36  # 9,000 steps, and 16,000 for the rest
  distillation: 0.08  # the paper does not say
