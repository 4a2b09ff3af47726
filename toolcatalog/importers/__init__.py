"""Turns a description of a service that someone already has into a tool's definition."""
