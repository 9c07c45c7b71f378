"""Wires the core together. Front ends and the Python API start here."""
