"""The loop, its inbox, the executor and the hooks around them."""
