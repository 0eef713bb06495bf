"""Pinna: the network, its parameter-free front end and its export signature."""
