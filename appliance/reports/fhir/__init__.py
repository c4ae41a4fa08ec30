"""A result as a FHIR R4 transaction."""
