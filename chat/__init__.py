"""Conversations with a model that uses the catalog's tools."""
