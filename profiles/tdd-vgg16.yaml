# TDD's published recipe on VGG16, which has one feature map and no pyramid.
base: tdd-resnet50
model:
  backbone: vgg16.tv_in1k
  strides: [16]
  pyramid_width: 512
  frozen_stride: 2
