# Fashion-MNIST: 70,000 grey pictures of clothes in ten classes, by Zalando Research, under the MIT
# licence (https://github.com/zalandoresearch/fashion-mnist). Debian packages it.
#
#   sudo apt-get install dataset-fashion-mnist
#   python prepare_images.py
#   python train_convnet.py run
#
# The model is in train_convnet.py, which trains it with this file's settings.
data:
  train: data/train.csv
  eval: data/test.csv
  label: garment
  objective: multiclass
  classes: [top, trouser, pullover, dress, coat, sandal, shirt, sneaker, bag, boot]
  dense: [{name: pixels, size: 784, transform: none}]
optimizer:
  dense: {type: adam, lr: 0.003}
schedule: {warmup_steps: 50, decay: cosine}
train:
  epochs: 2
  batch_size: 128
  lanes: 4  # Batch norm sees one lane's rows: 32 here.
