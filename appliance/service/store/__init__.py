"""The database, its tables and migrations, the data folder, the audit trail and backups."""
