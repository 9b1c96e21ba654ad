"""How a call becomes a span: operations, implicit runs, and what of their content is recorded."""
