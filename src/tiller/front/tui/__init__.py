"""The terminal interface. It knows the core only through the protocol."""
