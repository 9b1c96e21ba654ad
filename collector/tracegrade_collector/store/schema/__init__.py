"""Table and view definitions, as the migrations create them."""
