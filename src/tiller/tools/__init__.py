"""What the model can call: thin typed functions over the workspace."""
