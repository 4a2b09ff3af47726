"""The catalog as one YAML or JSON file. docs/catalog.md describes the format."""

from project.catalog_file.applying import import_catalog
from project.catalog_file.exporting import export_catalog
from project.catalog_file.syntax import CatalogError, read, read_file, to_yaml

__all__ = ["CatalogError", "export_catalog", "import_catalog", "read", "read_file", "to_yaml"]
