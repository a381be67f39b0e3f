"""Small models trained on real data, with and without the layers of `jaxminimax.nn`."""
