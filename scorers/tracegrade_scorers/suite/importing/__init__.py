"""Cases in other tools' formats."""
