"""The index file: its tables, all the SQL, and the migrations."""
