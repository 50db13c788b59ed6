# DomainBed's search, with a network like that of IRM's paper and a fifth of the steps.
base: domainbed-mnist
model:
  backbone: small_mlp
train:
  steps: 1000
  precision: fp32
protocol:
  checkpoint_freq: 250
