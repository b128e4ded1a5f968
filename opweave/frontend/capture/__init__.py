"""Records a function once, to run it without its Python."""
