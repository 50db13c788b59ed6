# The detection demo's: a tiny network from scratch, for small generated scenes.
task: detection
model:
  backbone: test_resnet
  weights: random
  size: 96
  crop: 0
  strides: [8, 16]
  pyramid_width: 32
  head_width: 64
  proposals: 30
  frozen_stride: 0
train:
  steps: 250
  batch_size: 4
  trunk_lr: 0.008
  lr: 0.008
  zoom: 1.4
  rois: 16
adapt:
  steps: 120
  site_statistics: 1
  doubt: 0.3
  batch_size: 2
  trunk_lr: 0.002
  lr: 0.002
  zoom: 1.4
  rois: 16
