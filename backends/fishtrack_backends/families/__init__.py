"""Model families: what a kind of network expects, what its outputs mean, and how to tell which kind it is."""
