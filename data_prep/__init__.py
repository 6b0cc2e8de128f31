"""Readers for outside formats. They turn files into the types that `minicoco` defines."""
