train: images
names:
  0: cat
  1: cup
  2: saucer
