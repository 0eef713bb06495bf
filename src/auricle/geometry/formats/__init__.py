"""Array file formats, one module each. Every module has `read_array(path) -> Array`."""
