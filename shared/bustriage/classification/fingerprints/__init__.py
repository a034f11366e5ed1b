"""Names a fault by its error, once the data has been taken out of the text."""
