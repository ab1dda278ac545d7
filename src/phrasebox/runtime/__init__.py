"""Running exported networks: sessions, pre-trained weights, quantisation and the cache of prepared graphs."""
