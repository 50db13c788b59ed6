# SHOT's published recipe for MNIST and USPS: a LeNet, trained from scratch.
# The paper augments only USPS as a source; here every source is, so that one profile serves all.
task: classification
model:
  backbone: lenet
  weights: random
  size: 28
  interpolation: bilinear
  neck: bottleneck
  dropout: 0.5
  int8_features: false
train:
  <<: &loop
    trainable: all
    epochs: 30
    min_steps: 0
    batch_size: 64
    optimizer: sgd
    lr: 0.01
    trunk_lr: 0.01
    weight_decay: 0.001
    schedule: inverse-decay
    precision: fp32
  augment: {crop: true, pad: 4, rotate: 10}
  label_smoothing: 0.1
  balance_classes: false
  l2: 0
  keep: best
adapt:
  <<: *loop
  max_images: 60000
shot:
  pseudo_label_weight: 0.1
