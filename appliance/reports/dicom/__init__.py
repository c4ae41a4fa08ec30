"""A result as DICOM objects in its slide's study."""

OBJECTS = REPORT, CELLS, TLS, REGIONS = "report.dcm", "cells.dcm", "tls.dcm", "regions.dcm"
