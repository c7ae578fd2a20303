model:
  act:
    # Actions predicted at once: a second of this data set.
    chunk_size: {second}
    # ImageNet's weights help with real pictures. They are downloaded once.
    # pretrained_backbone_weights: hf://timm/resnet18.a1_in1k

train:
  epochs: 10
  batch_size: 8
  optimizer:
    lr: 1e-5
