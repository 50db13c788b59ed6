# DomainBed's published recipe for ColoredMNIST and RotatedMNIST.
task: classification
model:
  backbone: mnist_cnn
  weights: random
  size: 28
  interpolation: bilinear
  neck: affine
  int8_features: false
train:
  trainable: all
  steps: 5001
  batch_size: 64
  lr: 0.001
  trunk_lr: 0.001
  helper_lr: 0.001
  schedule: constant
  balance_classes: false
  l2: 0
protocol:
  checkpoint_freq: 100
  search: digits
