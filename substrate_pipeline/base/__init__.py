"""What every layer needs: errors, dates, files, hashes, and the bases of tables and records."""
