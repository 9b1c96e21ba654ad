"""One module for each library that is traced. `catalog` lists them."""
