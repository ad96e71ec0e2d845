"""The default detector: an anchor-free head on the feature maps of frozen backbones."""
