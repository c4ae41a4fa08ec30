"""Tables as people and spreadsheets save them: CSV and Excel in, safe CSV out."""
