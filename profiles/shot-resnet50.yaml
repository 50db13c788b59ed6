# SHOT's published recipe for Office-31. Every layer learns, so a CPU needs hours.
task: classification
model:
  backbone: resnet50.tv_in1k
  size: 224
  resize: 256
  interpolation: bilinear
  neck: bottleneck
  int8_features: false
train:
  <<: &loop
    trainable: all
    min_steps: 0
    batch_size: 64
    optimizer: sgd
    lr: 0.01
    trunk_lr: 0.001
    weight_decay: 0.001
    schedule: inverse-decay
    augment: {crop: true, flip: true}
  epochs: 100
  label_smoothing: 0.1
  balance_classes: false
  l2: 0
  keep: best
adapt:
  <<: *loop
  epochs: 15
