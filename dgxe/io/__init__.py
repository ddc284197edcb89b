"""Reading genotypes and tables; storing and exporting results."""
