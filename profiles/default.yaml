# A frozen DINOv2-S with a trained head. Each image passes the trunk once, and is cached.
# What a profile leaves out has the value in docs/settings.md.
model:
  backbone: vit_small_patch14_dinov2.lvd142m
