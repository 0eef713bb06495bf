"""DOA estimators. `protocol` defines their interface and `registry` lists them."""
