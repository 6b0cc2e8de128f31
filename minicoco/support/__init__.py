"""Plumbing that knows nothing of the papers: messages, safe files, options and weighted draws."""
