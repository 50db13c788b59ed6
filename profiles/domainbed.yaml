# DomainBed's published recipe for photos: all of a ResNet-50 learns. A run needs a GPU, or a day of CPU.
task: classification
model:
  backbone: resnet50.tv_in1k
  interpolation: bilinear
  neck: affine
  int8_features: false
train:
  trainable: all
  frozen_statistics: true
  steps: 5001
  batch_size: 32
  lr: 5.0e-5
  trunk_lr: 5.0e-5
  helper_lr: 5.0e-5
  schedule: constant
  balance_classes: false
  l2: 0
  augment: {least_area: 0.7, flip: true, jitter: 0.3, grey: 0.1}
protocol:
  checkpoint_freq: 300
  search: photos
