"""Telling operators of trouble: when to, in which words, and getting it to them."""
