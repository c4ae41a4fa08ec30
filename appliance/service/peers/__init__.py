"""Clients of the hospital's FHIR server and PACS."""
