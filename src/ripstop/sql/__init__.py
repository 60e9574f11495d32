"""SQL, through DuckDB in a child process that can reach nothing but the rows that it is handed."""
