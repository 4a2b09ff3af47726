#!/usr/bin/env python
"""The `toolcatalog` command, for a checkout."""

from project.cli import main

if __name__ == "__main__":
    main()
