# For weak hardware: a frozen MobileNetV3, several times faster than the default and less accurate.
task: classification
model:
  backbone: mobilenetv3_large_100.ra_in1k
  int8_features: false  # it has no large matrix products
