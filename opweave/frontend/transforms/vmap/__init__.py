"""`ow.vmap`: a dispatch key for each call of a mapped function, and the rules that give operators a batch axis."""
