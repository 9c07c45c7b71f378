"""Front ends. They render events and relay commands."""
