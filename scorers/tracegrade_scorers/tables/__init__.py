"""Tables as spreadsheets save them: traces, invoices, reviews and cases are all read with this."""
