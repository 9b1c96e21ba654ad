"""What the code knows of the tables that the migrations create."""
