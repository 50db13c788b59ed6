# DomainBed's search, with a smaller network and a fifth of the steps.
base: domainbed-mnist
model:
  backbone: small_cnn
train:
  steps: 1000
  lr: 0.003
  trunk_lr: 0.003
  schedule: cosine
  precision: fp32
protocol:
  checkpoint_freq: 250
