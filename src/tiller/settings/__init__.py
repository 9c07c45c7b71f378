"""Config files and the layers of settings above them."""
