"""Four wire protocols, provider presets, retries and prices. Knows nothing of agents."""
