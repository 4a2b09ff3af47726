"""A shop, its catalog and a rule-based model, for trying the product with nothing else at hand."""
